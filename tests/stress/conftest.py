import collections
import faulthandler
import gc
import os
import random
import sys
import time

import pytest
from support.faults import OVERDUE, TIMEOUT
from support.host import descendants, eventually, library_threads

import thinkwell


@pytest.fixture
def scale(request):
    """Picks the size of the short form or, with --full, of the whole run."""
    return lambda short, full: full if request.config.getoption("full") else short


@pytest.fixture
def seed(request):
    return request.config.getoption("seed")


class Trials:
    def __init__(self, longest_allowed):
        self.longest_allowed = longest_allowed
        self.outcomes = collections.Counter()
        self.longest = 0

    def attempt(self, action, *also):
        """Count how the action ends. It has to give 42, or raise an expected error."""
        start = time.monotonic()
        try:
            assert action() == 42
            outcome = "result"
        except (thinkwell.ThinkwellError, *also) as error:
            outcome = type(error).__name__
        self.longest = max(self.longest, time.monotonic() - start)
        self.outcomes[outcome] += 1
        assert self.longest < self.longest_allowed


@pytest.fixture
def trials(seed, scale):
    def run(count, fault, *, spare_descriptors=0):
        descriptors = len(os.listdir("/dev/fd")) + spare_descriptors
        for number in range(count):
            faulthandler.dump_traceback_later(6 * OVERDUE, exit=True, file=sys.__stderr__)
            try:
                fault(random.Random(f"{seed} {number}"))
                eventually(lambda: not descendants() and not library_threads())
            except BaseException as error:
                faulthandler.dump_traceback(sys.__stderr__)
                raise AssertionError(
                    f"Fault {number} of --seed {seed}: {library_threads()}"
                ) from error
            finally:
                faulthandler.cancel_dump_traceback_later()
        eventually(lambda: gc.collect() is None or len(os.listdir("/dev/fd")) <= descriptors)
        print(f"\n{count} faults: {dict(found.outcomes)}; the longest took {found.longest:.2f} s")

    found = Trials(scale(OVERDUE, TIMEOUT + 1))
    found.run = run
    return found
