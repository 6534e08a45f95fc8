"""The gateway: the way into a room for outside agents and chat services. It stores nothing."""
