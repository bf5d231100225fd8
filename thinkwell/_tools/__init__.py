"""Python functions that an agent can call."""
