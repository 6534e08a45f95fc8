"""Snapshots of the workspace around a run's calls, and taking a run back."""
