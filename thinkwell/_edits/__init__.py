"""`plan.edit()`: the agent works in a private copy of a folder, and the caller gets a patch.

A `Snapshot` stores the folder's files as a `Tree`, in a git repository of our own. Each run gets a
`Copy` of that, and reads its changes back as an `Edit`. Only `Edit.apply` writes to the folder.
A process that runs commands in a copy sees it through a `View`.

With `branch=`, the tree is that of the branch's tip, and `landing` commits the edit there.

What runs git is slow to import, so it is imported at the first edit.
"""

from .edit import CommandCheck, Edit, check_can_edit
from .temp_dir import EditTempDir
from .workspace import EditSpec, EditWorkspace, Snapshots

__all__ = [
    "CommandCheck",
    "Edit",
    "EditSpec",
    "EditTempDir",
    "EditWorkspace",
    "Snapshots",
    "check_can_edit",
]
