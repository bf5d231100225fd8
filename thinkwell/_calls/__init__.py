"""`run`, `run_direct` and their streams: calls whose result is a `Response`."""
