"""Limits on the memory, processes and disk of commands that the host does not trust."""
