"""The slash commands that are typed in a room, in one module for each topic."""
