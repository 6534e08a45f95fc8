"""The host's MCP servers: how they are kept, run, and offered to the model."""
