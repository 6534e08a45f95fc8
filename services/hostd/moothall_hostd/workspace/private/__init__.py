"""Private files: those that git ignores, outside dependency and build folders.

A clone would not have them, so a tainted run sees one only if the host says so.
"""
