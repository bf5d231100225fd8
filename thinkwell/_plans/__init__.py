"""Plans: an immutable description of a request, and what runs it."""
