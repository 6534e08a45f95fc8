"""The commands that run a service."""
