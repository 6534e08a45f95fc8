"""Command rules: whether a shell command is allowed, asks or is denied. Nothing here does I/O."""
