"""Servers that a test starts: ours, real outside ones, and hostile ones."""
