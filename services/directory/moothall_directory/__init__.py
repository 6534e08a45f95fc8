"""The directory: who has an account."""
