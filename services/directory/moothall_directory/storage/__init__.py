"""Where the directory keeps things: accounts and teams in SQL, listings in memory or Redis."""
