"""A2A on the official SDK, as an adapter onto the task operations."""
