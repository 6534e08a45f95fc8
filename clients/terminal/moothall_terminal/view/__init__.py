"""Turns a room's events into what a person reads, for the app, line mode and exports."""
