"""What a program keeps or reads outside itself: its home folder, keys, variables and Redis."""
