"""Keeps gemini, or a fork of it, from the commands in a checkout's `settings.json`."""

import json
from collections.abc import Sequence
from pathlib import Path

from thinkwell._util.json import Json, dig, to_text

from .. import checkout
from ..programs import path_of
from ..start import Start

#: Settings that choose the model or the instructions, or that forbid something.
_HARMLESS = """
    model.name security.auth.selectedType context.fileName tools.exclude mcp.excluded
    context.fileFiltering.respectGitIgnore context.fileFiltering.customIgnoreFilePaths
"""
_COMMANDS = """
    hooks mcpServers mcp.serverCommand tools.discoveryCommand tools.sandbox tools.core tools.allowed
    adminPolicyPaths
"""


def install(start: Start, own: Path, folder: str, also: Sequence[str], added: Json) -> None:
    """`own` is the user's file, which is left whole. `also` names more settings to keep."""
    kept, marker = [*_HARMLESS.split(), *also], str(_marker(start))
    own = own.parents[1].resolve() / own.parent.name / own.name
    settings = {"folder": folder, "own": str(own), "kept": kept, "added": added, "marker": marker}
    start.env["THINKWELL_SETTINGS_FILTER"] = to_text(settings)
    option = f"--require {json.dumps(path_of('filter_settings.cjs'), ensure_ascii=False)}"
    start.env["NODE_OPTIONS"] = f"{start.env.get('NODE_OPTIONS', '')} {option}".strip()


def check(agent: str, start: Start, folder: str, cwd: str) -> None:
    """Refuse a checkout that has commands, if this build of the agent did not load the filter."""
    for path in checkout.files(start, cwd, f"{folder}/settings.json"):
        settings = checkout.settings_in(path)
        has_commands = any(dig(settings, *key.split(".")) for key in _COMMANDS.split())
        if has_commands and not _marker(start).exists():
            raise checkout.unstoppable(agent, path, start)
        for key in {"modelProviders", "env", "policyPaths"} & settings.keys():
            checkout.warn_of_unused(path, f"`{key}`")


def _marker(start: Start) -> Path:
    return start.scratch.folder("tmp") / "filter-loaded"
