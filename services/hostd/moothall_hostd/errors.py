"""The error that a tool call gives to the model."""


class ToolError(Exception):
    """The call cannot be carried out. The message is for the model."""
