"""Rules for conversations with the agent: threads, prompts, runs and summaries."""
