"""The `moothall` command."""
