"""The file tools: `read`, `write`, `edit`, `grep` and `glob`."""
