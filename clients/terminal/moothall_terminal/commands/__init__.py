"""The slash commands that are typed in a room."""
