"""What answers a prompt: a provider's model, an ACP agent, or the demo's script."""
