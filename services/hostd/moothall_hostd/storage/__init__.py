"""A room's files: its signed log, and how that is verified, exported and forked."""
