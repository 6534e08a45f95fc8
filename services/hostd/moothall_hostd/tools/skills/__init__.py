"""Skills in the SKILL.md format: where they come from, where they are kept, and their tools."""
