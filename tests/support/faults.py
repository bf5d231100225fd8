"""Ways to harm a run, for the stress tests."""

import signal

TIMEOUT = 0.6
# A hang must fail, and a busy machine must not.
OVERDUE = 10
#: Scripts for the scripted agent.
KILL, FREEZE = "os.kill(os.getpid(), 9)", "os.kill(os.getpid(), 19)"


def interrupted(action, seconds):
    """Run the action, and press Ctrl-C after that long."""
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            return action()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.signal(signal.SIGALRM, previous)
