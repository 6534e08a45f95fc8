"""What a room is at one moment, in parts. Each part is a fold over the log."""
