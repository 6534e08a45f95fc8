"""A seeded simulation of hostd, two relay nodes and guests. Only the wire and time are made up."""
