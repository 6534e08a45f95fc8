"""The rules of proposals: opening one, commenting on it, and the verdicts."""
