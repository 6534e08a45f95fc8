"""Connects the user to a room, as its host or as a guest."""
