"""Programs that run in other processes are not imported, so they have to be there as files."""

from pathlib import Path

_ROOT = Path(__file__).parents[2]
_PROGRAMS = ("_backends/acp/programs/*.*", "_edits/redirect/*.py", "_sandbox/landlock_launcher.py")

datas = [
    (str(file), str(file.parent.relative_to(_ROOT)))
    for pattern in _PROGRAMS
    for file in (_ROOT / "thinkwell").glob(pattern)
]
