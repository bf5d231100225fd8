"""Keeps the programs that tests download from being installed twice."""

import fcntl


def install_once(stamp, wanted, install):
    """Call `install`, unless the file `stamp` says that what is `wanted` is there already."""
    stamp.parent.mkdir(parents=True, exist_ok=True)
    with open(stamp.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Several test processes may get here at once.
        if not (stamp.exists() and stamp.read_text() == wanted):
            install()
            stamp.write_text(wanted)
