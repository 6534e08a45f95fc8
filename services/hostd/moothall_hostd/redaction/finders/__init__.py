"""The ways in which the redactor recognises a secret."""
