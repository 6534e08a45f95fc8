"""Proposals on disk: making one from a thread, checking it, and applying or branching it."""
