"""Confines the agent's commands. docs/reference/sandbox.md says what each mechanism holds."""
