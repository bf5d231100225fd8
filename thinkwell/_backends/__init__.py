"""The seam between turns and whatever answers them, and the backends under it."""
