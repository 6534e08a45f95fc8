"""The commands and their flags, one module for each group."""
