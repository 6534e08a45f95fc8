"""Decides whether a tool call runs, asks the host or is refused. Nothing here does I/O."""
