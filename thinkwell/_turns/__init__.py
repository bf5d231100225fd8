"""One turn: the task that it works on, and the conversation that it runs in."""
