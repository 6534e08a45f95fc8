"""The operations on threads, their copies and their proposals."""
