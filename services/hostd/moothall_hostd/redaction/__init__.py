"""Keeps the host's secrets out of commands, the log, the room and the model."""
