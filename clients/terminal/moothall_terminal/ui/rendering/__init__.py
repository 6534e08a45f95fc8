"""Draws text and Markdown as terminal rows, for the app and the lobby."""
