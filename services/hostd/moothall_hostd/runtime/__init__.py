"""Runs the agent: asks the model, and carries out the tool calls that are allowed."""
