"""The plain values that every layer shares: events, items, responses, usage and options."""
