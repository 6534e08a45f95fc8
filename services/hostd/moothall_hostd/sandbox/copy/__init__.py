"""Lets commands work in a copy of the project, with the workspace's dependencies at hand."""
