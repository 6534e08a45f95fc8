"""The parts of the app that list threads, and review a proposal."""
