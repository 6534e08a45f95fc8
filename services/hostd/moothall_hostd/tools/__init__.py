"""What the model can do on the host's machine."""
