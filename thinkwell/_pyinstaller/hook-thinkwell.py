"""The programs that run beside an agent are not imported, so they have to be there as files."""

from pathlib import Path

_PROGRAMS = "thinkwell/_backends/acp/programs"

datas = [
    (str(file), _PROGRAMS)
    for file in (Path(__file__).parents[2] / _PROGRAMS).iterdir()
    if file.is_file()
]
