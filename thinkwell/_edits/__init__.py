"""`plan.edit()`: the agent works in a private copy of a folder, and the caller gets a patch.

A `Snapshot` stores the folder's files in a git repository of our own. Each run checks a `Copy` out
of that, and reads its changes back as an `Edit`. Only `Edit.apply` ever writes to the folder.
"""

from .copy import Copy
from .edit import Edit
from .snapshot import Snapshot, Snapshots
from .workshop import Workshop

__all__ = ["Copy", "Edit", "Snapshot", "Snapshots", "Workshop"]
