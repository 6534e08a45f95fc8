"""The ways in which a test acts as a user: commands, terminals, browsers and raw calls."""
