"""Scripted models, with each provider's wire format and the requests that it refuses."""
