"""What Moothall has stored and spoken, which every later version must still open."""
