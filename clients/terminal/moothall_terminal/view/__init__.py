"""One account of a room, shared by the app, line mode and the Markdown export.

`fold` turns events into a `RoomView` and `entries`. The sentences are in `notices`,
`thread_notices`, `changes` and `cards`. `conversation`, `transcript` and `markdown` only choose
which entries to show, and how.
"""
