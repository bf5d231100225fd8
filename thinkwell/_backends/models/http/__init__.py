"""Sends a model's requests over HTTP, and decides what a failure means."""
