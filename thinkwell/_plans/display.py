"""Shows plans and streams to a person, in a terminal or a notebook."""

from typing import TextIO

from thinkwell._errors import shorten
from thinkwell._util.display import checkbox, printable, takes_colour
from thinkwell._util.json import Json, to_text
from thinkwell._values.events import ThoughtEvent

_STYLES = {"thought": "90", "tool": "36", "failure": "31", "plan": "35"}


def plan_html(prompt: str, schema: Json) -> str:
    import html
    import json

    style = "white-space: pre-wrap; margin: 0.3em 0 0.6em 1.1em"
    sections = {"Prompt": prompt, "Result schema": json.dumps(schema, indent=2, ensure_ascii=False)}
    return "".join(
        f'<details open class="tex2jax_ignore mathjax_ignore"><summary><b>{title}</b></summary>'
        f'<pre style="{style}">{html.escape(text)}</pre></details>'
        for title, text in sections.items()
    )


class Printer:
    """Prints events as running text, with a line of its own for each piece of activity."""

    def __init__(self, output: TextIO) -> None:
        self._output = output
        self._colours = takes_colour(output)
        self._titles: dict[str, str] = {}
        self._outputs: dict[str, str] = {}
        self._speaking: str | None = None
        self._mid_line = False

    def print(self, event: ThoughtEvent) -> None:
        if event.type == "thought" or event.type == "message":
            if self._speaking != event.type:
                self.end_line()
                self._write("Thinking: " if event.type == "thought" else "", event.type)
            self._speaking = event.type
            self._write(event.text, event.type)
        elif event.type == "tool_start":
            self._titles[event.id] = event.title
            given = shorten(to_text(event.input), 80) if event.input else ""
            self._line(f"> {event.title} {given}", "tool")
        elif event.type == "tool_update" and event.content:
            self._outputs[event.id] = f": {shorten(event.content, 160)}"
        elif event.type == "tool_done":
            title, output = self._titles.pop(event.id, "A tool"), self._outputs.pop(event.id, "")
            if event.status == "failed":
                self._line(f"! {title} failed{output}", "failure")
        elif event.type == "plan":
            for entry in event.entries:
                self._line(f"{checkbox(entry.status)} {entry.content}", "plan")

    def end_line(self) -> None:
        self._speaking = None
        if self._mid_line:
            self._write("\n", "")

    def _line(self, text: str, style: str) -> None:
        self.end_line()
        self._write(" ".join(text.split()), style)
        self.end_line()

    def _write(self, text: str, style: str) -> None:
        if text := printable(text):
            self._mid_line = not text.endswith("\n")
            encoding = getattr(self._output, "encoding", None) or "utf-8"
            text = text.encode(encoding, "replace").decode(encoding)
            if self._colours and style in _STYLES:
                text = f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
            print(text, end="", file=self._output, flush=True)
