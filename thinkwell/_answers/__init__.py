"""The prompt that asks for an answer, and the judging of what comes."""
