"""What the scripted model behind a real agent does."""

import os
import re
from dataclasses import dataclass
from typing import TypedDict

from .dialects import Call


class Count(TypedDict):
    count: int


@dataclass
class Natural:
    count: int

    def __post_init__(self):
        # Gemini checks a schema by itself, so only a rule beyond one is sure to reach us.
        if self.count < 0:
            raise ValueError("count is negative")


def steps(*replies):
    """A script that gives the reply whose index is the number of tool results so far."""
    return lambda seen: (
        [replies[len(seen.results)](seen)] if len(seen.results) < len(replies) else "Done."
    )


def calling(tool, /, **arguments):
    return lambda seen: seen.call(tool, **arguments)


def echo_number(seen):
    """Answer with the last number that a prompt asked for."""
    asked = re.findall(r"Give (\d+)", seen.text)
    if len(seen.results) >= len(set(asked)):
        return "Done."
    answer = {"count": int(asked[-1])}
    in_session = any(name.endswith("call_tool") for name in seen.tools)
    return [seen.call("return_result", **({"result": answer} if in_session else answer))]


def playing(*moves):
    """A script that makes each move once, and then answers 1."""
    left = list(moves)
    return lambda seen: [left.pop(0)(seen) if left else seen.call("return_result", result=1)]


def own_tool(tool, /, **arguments):
    """A call of one of the agent's own tools, whether or not that is on offer."""
    return lambda seen: Call(tool, arguments, seen.tools.get(tool))


def running(name, command, escalates=True):
    if name == "codex":
        escalated = {"sandbox_permissions": "require_escalated", "justification": "To work"}
        return own_tool("exec_command", cmd=command, **escalated if escalates else {})
    if name in ("goose", "kimi"):
        return own_tool("shell" if name == "goose" else "Bash", command=command)
    tool = {"claude": "Bash", "gemini": "run_shell_command", "qwen": "run_shell_command"}
    return own_tool(tool.get(name, "bash"), command=command, description="Work")


def writing(name, path):
    """Write "text" and a newline to a new file, with the agent's tool for that."""
    if name == "codex":
        patch = f"*** Begin Patch\n*** Add File: {path}\n+text\n*** End Patch"
        return own_tool("exec_command", cmd=f"apply_patch <<'EOF'\n{patch}\nEOF")
    tool, path_key, text_key = {
        "claude": ("Write", "file_path", "content"),
        "gemini": ("write_file", "file_path", "content"),
        "qwen": ("write_file", "file_path", "content"),
        "copilot": ("create", "path", "file_text"),
        "kimi": ("Write", "path", "content"),
        "goose": ("write", "path", "content"),
    }.get(name, ("write", "filePath", "content"))
    return own_tool(tool, **{path_key: str(path), text_key: "text\n"})


def reading(name, path):
    tool, key, value = {
        "claude": ("Read", "file_path", path),
        "codex": ("exec_command", "cmd", f"cat {path}"),
        "gemini": ("read_file", "file_path", path),
        "qwen": ("read_file", "file_path", path),
        "copilot": ("view", "path", path),
        "kimi": ("Read", "path", path),
        "goose": ("read", "path", path),
    }.get(name, ("read", "filePath", path))
    return own_tool(tool, **{key: str(value)})


def searching(name, folder=None, glob=None):
    """Find the lines that have a marker. The pattern is written so as not to be one itself."""
    pattern = "M[A]RK"
    if name == "codex":
        return own_tool("exec_command", cmd=f"grep -R '{pattern}' {folder or '.'}")
    if name == "goose":  # It has no tool for that.
        return own_tool("tree", path=str(folder or "."))
    tool, folder_key, glob_key = {
        "claude": ("Grep", "path", "glob"),
        "kimi": ("Grep", "path", "glob"),
        "gemini": ("grep_search", "dir_path", "include_pattern"),
        "qwen": ("grep_search", "path", "glob"),
        "copilot": ("grep", "paths", "glob"),
    }.get(name, ("grep", "path", "include"))
    given = {folder_key: folder and str(folder), glob_key: glob}
    given |= {"output_mode": "content"} if name in ("claude", "kimi", "copilot") else {}
    given |= {"include_ignored": True} if name == "kimi" else {}
    return own_tool(tool, pattern=pattern, **{key: value for key, value in given.items() if value})


def listing(name, pattern):
    """Find the files whose paths match a glob."""
    if name == "codex":
        return own_tool("exec_command", cmd=f"ls {pattern}")
    if name == "goose":
        return own_tool("tree", path=os.path.dirname(pattern) or ".")
    return own_tool("Glob" if name in ("claude", "kimi") else "glob", pattern=pattern)
