"""The conversation with the agent: prompts, runs, history and taint."""
