"""The one way to a handler, and the transports that lead to it."""
