"""The full-screen list of a team's rooms."""
