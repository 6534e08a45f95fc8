"""Cards: the questions that the room puts to its host."""
