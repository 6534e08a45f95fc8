"""Starts a service: its settings, its ports, its logs and its orderly stop."""
