"""Finds the ways by which a command would judge the original's code, and not the edit's."""

import json
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from thinkwell._errors import EditError
from thinkwell._sandbox.access import is_within

from .view import View

_DROPS_REDIRECT = re.compile(
    r"python[\d.]*['\"]? +(-\w+ +)*-[a-zA-Z]*[IE]|PYTHONPATH *:?=(?!\S*PYTHONPATH)"
)
_RECIPES = {"make": "Makefile", "just": "justfile"}
_RECIPES |= dict.fromkeys(("npm", "pnpm", "yarn", "bun"), "package.json")
_SHELL_SCRIPT = re.compile(r"#!.*sh\b")


def refuse_installed_original(program: str, env: Mapping[str, str], folder: str) -> None:
    """`pip install .` copies the project into an environment, where no edit reaches it."""
    path = env.get("PATH", os.defpath)
    own = os.path.join(folder, program) if "/" in program else shutil.which(program, path=path)
    # A program such as `make` is of no environment, and will look for Python on PATH.
    for found in filter(None, [own, shutil.which("python", path=path)]):
        prefix = Path(found).parent.parent
        for record in prefix.glob("lib/python*/site-packages/*.dist-info/direct_url.json"):
            if _is_copied_from(folder, record):
                raise EditError(
                    f"{record.parent.stem} was copied into {prefix} from this folder, so a command "
                    "would test the original and not the edit. Install it with `pip install -e`."
                )
        if (prefix / "pyvenv.cfg").exists():
            return


def _is_copied_from(folder: str, record: Path) -> bool:
    with suppress(OSError, ValueError, LookupError):
        origin = json.loads(record.read_bytes())
        source = os.path.realpath(unquote(urlsplit(origin["url"]).path))
        is_related = is_within(source, folder) or is_within(folder, source)
        return is_related and not origin["dir_info"].get("editable")
    return False


def way_to_original(words: list[str], view: View) -> str | None:
    """With no sandbox to close the original, the command and its scripts must not lead there."""
    texts = {"The command": " ".join(words)}
    for word in texts["The command"].split():
        path = Path(view.folder, _RECIPES.get(word, word))
        if is_within(os.path.realpath(path), view.folder) and os.path.isfile(path):
            text = path.read_text("utf-8", "replace")
            if word in _RECIPES or path.suffix == ".sh" or _SHELL_SCRIPT.match(text):
                texts[path.name] = text
    for name, text in texts.items():
        for line in (line for line in text.splitlines() if not line.lstrip().startswith("#")):
            if view.redirected(line) != line or _DROPS_REDIRECT.search(line):
                return (
                    f"It was not run, since it could run the original's code and not the edit's. "
                    f"{name} has `{line.strip()}`. With sandbox=False, use relative paths and no "
                    "`python -I`, and give PYTHONPATH in env=.\n"
                )
    return None
