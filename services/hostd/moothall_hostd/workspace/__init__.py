"""The host's project folder: which paths may be touched, and what has changed in it."""
