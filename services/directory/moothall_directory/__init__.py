"""The directory: who has an account, who is in which team, and which rooms they have open."""
