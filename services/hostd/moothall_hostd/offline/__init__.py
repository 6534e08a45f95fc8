"""What a client may read and change in the host's home, with no room running."""
