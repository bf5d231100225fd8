"""`Agent.map`: many plans at once, and their progress."""

from .batch import Batch, BatchErrors, size_of
from .progress import Progress, ProgressCounter
from .results import Results

__all__ = ["Batch", "BatchErrors", "Progress", "ProgressCounter", "Results", "size_of"]
