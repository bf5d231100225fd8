"""`results.score()`: how often a batch's answers match their labels."""

from .score import Comparison, Miss, Score

__all__ = ["Comparison", "Miss", "Score"]
