"""The agent: a model, and the loop that turns its replies into approved work."""
