"""The record of a run: keeping it, logging it and showing it."""
