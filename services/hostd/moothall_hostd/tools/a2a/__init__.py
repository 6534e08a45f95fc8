"""Rooms calling out: the model asks an A2A agent that the host has registered."""
