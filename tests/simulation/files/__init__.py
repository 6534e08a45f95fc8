"""Threads, proposals, the host's edits and crashes, on real files and from a seed."""
