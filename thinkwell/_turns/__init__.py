"""One turn: its prompt, tool calls, judging, repair, record and stream."""
