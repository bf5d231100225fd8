"""Keeps gemini, or a fork of it, from the commands in a checkout's `settings.json`."""

import json
from collections.abc import Sequence
from pathlib import Path

from thinkwell._util.json import Json, dig, to_text

from .. import project_settings
from ..process.spec import ProcessSpec
from ..profile import Profile
from ..programs import path_of

#: Settings that choose the model or the instructions, or that forbid something.
_HARMLESS = """
    model.name security.auth.selectedType context.fileName tools.exclude mcp.excluded
    context.fileFiltering.respectGitIgnore context.fileFiltering.customIgnoreFilePaths
"""
_COMMANDS = """
    hooks mcpServers mcp.serverCommand tools.discoveryCommand tools.sandbox tools.core tools.allowed
    adminPolicyPaths
"""


def install(agent: Profile, spec: ProcessSpec, also: Sequence[str], added: Json) -> None:
    """`also` names more settings to keep. The user's own file is left whole."""
    home = spec.path(agent.state[0])
    spec.env["THINKWELL_SETTINGS_FILTER"] = to_text(
        {
            "name": str(agent.package).rpartition("/")[2],
            "folder": f".{agent.name}",
            "own": str(home.parent.resolve() / home.name / "settings.json"),
            "kept": [*_HARMLESS.split(), *also],
            "added": added,
            "marker": str(_marker(spec)),
        }
    )
    option = f"--require {json.dumps(path_of('filter_settings.cjs'), ensure_ascii=False)}"
    spec.env["NODE_OPTIONS"] = f"{spec.env.get('NODE_OPTIONS', '')} {option}".strip()


def check(agent: Profile, spec: ProcessSpec, cwd: str) -> None:
    """Refuse a checkout that has commands, if this build of the agent did not load the filter."""
    for path in project_settings.files(spec, cwd, f".{agent.name}/settings.json"):
        settings = project_settings.settings_in(path)
        has_commands = any(dig(settings, *key.split(".")) for key in _COMMANDS.split())
        if has_commands and not _marker(spec).exists():
            raise project_settings.unstoppable(agent.name, path, spec)
        for key in {"modelProviders", "env", "policyPaths"} & settings.keys():
            project_settings.warn_of_unused(path, f"`{key}`")


def _marker(spec: ProcessSpec) -> Path:
    return spec.scratch.folder("tmp") / "filter-loaded"
