"""The host's own agent in the place of a model: driven over ACP, with our tools lent over MCP."""
