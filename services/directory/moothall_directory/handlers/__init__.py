"""The directory's operations. The checkpoint has already checked the caller."""
