"""Busy rooms on the compose stack, while its services are killed in turn."""
