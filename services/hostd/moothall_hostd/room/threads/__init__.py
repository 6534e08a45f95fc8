"""Rules for the conversation with the agent: prompts, runs and summaries."""
