"""One ACP session: its prompts, its settings, and what the agent reports of its work."""
