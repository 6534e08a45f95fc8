"""hostd: one room, its log and its agent, on the host's machine."""
