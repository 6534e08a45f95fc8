"""Real servers and processes for the tests to drive. Only the model is scripted."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
"""The top of the repository."""
