"""`Agent.map`: many plans at once, and their progress."""

from .batch import Batch, BatchErrors, iterate, size_of
from .progress import Progress, Tally
from .results import Results

__all__ = ["Batch", "BatchErrors", "Progress", "Results", "Tally", "iterate", "size_of"]
