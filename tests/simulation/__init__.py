"""Seeded simulations: of a room by its rules, and of the whole network."""
