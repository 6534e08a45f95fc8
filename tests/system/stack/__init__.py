"""The real images, in containers."""
