"""Talks to Anthropic, OpenAI, Google and compatible servers through pydantic-ai."""
