"""The three front ends: the full-screen app, line mode and JSON lines."""
