"""A room's dealings with its host's team."""
