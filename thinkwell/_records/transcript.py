"""Tells a run as a list of steps, and those as text. It reads the run's JSON, as a log has it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from thinkwell._util.display import checkbox, printable
from thinkwell._util.json import Json, to_text

_LANDING = {
    "merged": ("plan", "Merged onto"),
    "conflict": ("failed", "Sent back, for a conflict with"),
    "failed": ("failed", "Sent back, for a check that fails on top of"),
    "landed": ("answer", "Landed as"),
}


@dataclass
class Step:
    at: float
    #: One of: prompt, thought, message, plan, tool, failed, answer.
    style: str
    heading: str
    texts: list[str] = field(default_factory=list)
    #: For a tool: when it was done, if it was.
    until: float | None = None
    is_tool: bool = False


def steps_of(run: Json) -> list[Step]:
    opening = (
        [Step(0, "prompt", "Instructions", [run["instructions"]])] if run["instructions"] else []
    )
    opening.append(Step(0, "prompt", "Prompt", [run["prompt"]]))
    middle = sorted([*_events(run["events"]), *_incidents(run)], key=lambda step: step.at)
    if error := run["error"]:
        end = Step(run["seconds"], "failed", error["type"], [error["message"]])
    else:
        heading = "Answer, from the cache" if run["cached"] else "Answer"
        end = Step(run["seconds"], "answer", heading, [_pretty(run["value"])])
    end.texts += [run["patch"]] if run.get("patch") else []
    return [*opening, *middle, end]


def status_of(run: Json) -> str:
    return str(run["error"]["type"] if run["error"] else "cached" if run["cached"] else "ok")


def name_of(run: Json) -> str:
    return ":".join(filter(None, (run["agent"], run["model"])))


def amounts(seconds: float, tokens: int | None, cost: float | None) -> list[str]:
    return [
        f"{seconds:,.1f} s",
        "" if tokens is None else f"{tokens:,} tokens",
        "" if cost is None else f"${cost:,.{2 if cost >= 0.1 else 4}f}",
    ]


def amounts_of(run: Json) -> list[str]:
    return amounts(run["seconds"], run["usage"]["total_tokens"], run["usage"]["cost"])


def headline(run: Json) -> str:
    stale = run.get("stale") and f"stale: {run['stale']}"
    landed = run.get("commit") and f"commit {run['commit'][:12]}"
    agreed = f"{run['agreement']:.0%} agreed" if "agreement" in run else ""
    parts = [name_of(run), status_of(run), landed, agreed, *amounts_of(run), stale]
    return printable(", ".join(filter(None, parts)))


def as_text(run: Json) -> str:
    lines = [f"{run['started']}  {headline(run)}"]
    for step in steps_of(run):
        lines.append(f"{step.at:7.2f}  {' '.join(step.heading.split())}")
        lines += [
            f"           {line}".rstrip() for text in step.texts for line in text.splitlines()
        ]
    return printable("\n".join(lines))


def is_diff(text: str) -> bool:
    return text.startswith("diff --git ") or (text.startswith("--- ") and "\n+++ " in text)


def _events(events: list[Json]) -> Iterator[Step]:
    tools: dict[str, Step] = {}
    outputs: dict[str, dict[str, str]] = {}
    for event in events:
        at, kind, tool = event["at"], event["type"], tools.get(event.get("id", ""))
        if kind in ("thought", "message"):
            yield Step(at, kind, kind.capitalize(), [event["text"]])
        elif kind == "plan":
            rows = [f"{checkbox(e['status'])} {e['content']}" for e in event["entries"]]
            yield Step(at, "plan", "To do", ["\n".join(rows)])
        elif kind == "tool_start":
            tools[event["id"]] = Step(
                at, "tool", f"Tool: {event['title']}", _given(event), is_tool=True
            )
            outputs[event["id"]] = {}
            yield tools[event["id"]]
        elif kind == "tool_update" and tool and (content := event["content"]):
            # Agents revise their reports, so keep the last output, and each file's last diff.
            shown, file = outputs[event["id"]], _file_of(content)
            if file in shown:
                tool.texts.remove(shown[file])
            shown[file] = content
            tool.texts.append(content)
        elif kind == "tool_done" and tool:
            tool.until = at
            if event["status"] == "failed":
                tool.style, tool.heading = "failed", f"{tool.heading} (failed)"


def _file_of(output: str) -> str:
    """The line of a diff that names its file. Other output has none."""
    return output.partition("\n+++ ")[2].partition("\n")[0] if is_diff(output) else ""


def _incidents(run: Json) -> Iterator[Step]:
    for each in run["rejected"]:
        problems = "\n".join(each["problems"])
        yield Step(each["at"], "failed", "Rejected answer", [_pretty(each["value"]), problems])
    for key, heading in (("denied", "Denied"), ("unasked", "Done without asking")):
        for each in run[key]:
            what = f"{heading}: {each['title']} ({each['kind']})"
            yield Step(each["at"], "failed", what, _given(each))
    for each in run.get("landing", ()):
        style, heading = _LANDING.get(each["type"], ("plan", each["type"]))
        files = ["\n".join(each["files"])] if each["files"] else []
        yield Step(each["at"], style, f"{heading} {each['commit'][:12]}", files)
    for number, each in enumerate(run.get("votes", ()), 1):
        style, said = ("failed", each["error"]) if each["error"] else ("plan", each["value"])
        heading = f"Vote {number}{', from the cache' if each['cached'] else ''}"
        yield Step(each["at"], style, heading, [_pretty(said)])
    for each in run.get("waits", ()):
        yield Step(each["at"], "plan", f"Waiting for {each['seconds']:,.1f} s", [each["reason"]])
    for each in run.get("hand_overs", ()):
        yield Step(each["at"], "failed", f"Moved on from {each['agent']}", [each["reason"]])
    for each in run["reminders"]:
        yield Step(each["at"], "prompt", "Asked again", [each["text"]])


def _given(call: Json) -> list[str]:
    texts = ["\n".join(call["paths"]), to_text(call["input"]) if call["input"] else ""]
    return [text for text in texts if text]


def _pretty(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
