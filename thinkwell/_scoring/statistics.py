"""How far a count of right answers can be trusted."""

import math

#: The normal distribution has 95% within this many deviations.
_Z = 1.959963984540054


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    middle = right + _Z**2 / 2
    spread = _Z * math.sqrt(right * (total - right) / total + _Z**2 / 4)
    low, high = ((middle + sign * spread) / (total + _Z**2) for sign in (-1, 1))
    return 0.0 if right == 0 else low, 1.0 if right == total else high


def sign_test(won: int, lost: int) -> float:
    """The chance that a fair coin gives a split at least this uneven, either way."""
    ways = tail = 1
    for count in range(min(won, lost)):
        ways = ways * (won + lost - count) // (count + 1)
        tail += ways
    return min(1.0, 2 * tail / (1 << won + lost))
