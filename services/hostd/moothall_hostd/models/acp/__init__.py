"""The host's own agent in the place of a model: driven over ACP, with our tools served by MCP."""
