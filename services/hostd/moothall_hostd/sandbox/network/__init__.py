"""The network by name: a proxy that takes a sandboxed command only where the host allows."""
