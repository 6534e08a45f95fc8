"""Fuzzes our own parsers. Each target is a module with `CHECKS`, and `WORDS` for the mutator."""

TARGETS = ("frames", "envelopes", "links", "tokens", "commands")
