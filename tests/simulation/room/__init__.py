"""The room's rules alone, with no files or sockets, played from a seed."""
