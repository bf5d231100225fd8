"""Runs as HTML: one for a notebook, or a page of many. It has no script, and loads nothing."""

import html
from collections.abc import Iterable, Iterator

from thinkwell._util.display import DIFF_STYLE, diff_html, printable
from thinkwell._util.json import Json

from .transcript import Step, headline, is_diff, steps_of

_RUN_STYLE = (
    DIFF_STYLE
    + """
.tw-run { --line: #8884; --tool: #2a7fd4; --bad: #d9453b; --good: #2a9150; text-align: left }
.tw-run .step { border-left: 3px solid var(--line); margin: .5em 0; padding-left: .7em }
.tw-run .step > summary { cursor: pointer; overflow-wrap: anywhere }
.tw-run .tool { border-color: var(--tool) }
.tw-run .failed { border-color: var(--bad) }
.tw-run .answer { border-color: var(--good) }
.tw-run .thought, .tw-run small { opacity: .7 }
.tw-run pre { white-space: pre-wrap; overflow-wrap: anywhere; margin: .3em 0; padding: .4em .6em;
  background: #8881; max-height: 30em; overflow: auto; font-size: .9em }
.tw-run .lane { display: grid; grid-template-columns: 14em 1fr; gap: .7em; font-size: .85em }
.tw-run .lane span { overflow: hidden; white-space: nowrap; text-overflow: ellipsis }
.tw-run .lane i { display: block; height: .8em; margin-top: .35em; min-width: 3px;
  background: var(--tool) }
.tw-run .lane i.failed { background: var(--bad) }
"""
)
_PAGE_STYLE = """
:root { color-scheme: light dark; font: 14px/1.45 system-ui, sans-serif }
body { margin: 1.5em; min-width: 60em }
h1 { font-size: 1.3em; margin: 0 }
.row { display: grid; grid-template-columns: 3.5em 11em 14em 10em 4.5em 5em 5em 1fr; gap: .8em;
  padding: .3em .5em; border-top: 1px solid #8883; font-variant-numeric: tabular-nums }
.row span { overflow: hidden; white-space: nowrap; text-overflow: ellipsis }
.row span:is(:nth-child(1), :nth-child(5), :nth-child(6), :nth-child(7)) { text-align: right }
.head { font-weight: 600; position: sticky; top: 0; background: Canvas; z-index: 1 }
summary.row { cursor: pointer }
summary.row:hover, [open] > summary.row { background: #8882 }
.bad > .row span:nth-child(4) { color: #d9453b; font-weight: 600 }
.run > .tw-run { margin: .8em 1em 1.5em 4.8em }
#only-failed:checked ~ .run:not(.bad) { display: none }
"""


def as_html(run: Json) -> str:
    return f"<style>{_RUN_STYLE}</style><b>{_text(headline(run))}</b>{_transcript(run)}"


def as_page(title: str, totals: str, columns: Iterable[str], runs: Iterable[str]) -> Iterator[str]:
    """`runs` are from `as_row`."""
    yield (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>{_text(title)}</title><style>{_PAGE_STYLE}{_RUN_STYLE}</style>"
        f"<h1>{_text(title)}</h1><p>{_text(totals)}</p>"
        '<input type="checkbox" id="only-failed"> <label for="only-failed">Only failed runs</label>'
        f'<div class="row head">{_cells(columns)}</div>\n'
    )
    yield from runs
    yield "</html>\n"


def as_row(cells: list[str], run: Json) -> str:
    return (
        f'<details class="run{" bad" if run["error"] else ""}" id="run-{cells[0]}">'
        f'<summary class="row">{_cells(cells)}</summary>'
        f"{_transcript(run)}</details>\n"
    )


def _transcript(run: Json) -> str:
    steps = steps_of(run)
    lanes = [_lane(step, run["seconds"] or 1) for step in steps if step.is_tool]
    # Jupyter would otherwise typeset what stands between two dollar signs.
    opening = '<div class="tw-run tex2jax_ignore mathjax_ignore">'
    return "".join([opening, *lanes, *map(_step, steps), "</div>"])


def _lane(tool: Step, seconds: float) -> str:
    lasted = (seconds if tool.until is None else tool.until) - tool.at
    left = min(99.0, 100 * tool.at / seconds)
    width = min(100 - left, 100 * lasted / seconds)
    bar = f'<i class="{tool.style}" style="margin-left: {left:.1f}%; width: {width:.1f}%"></i>'
    name = _text(tool.heading.removeprefix("Tool: "))
    return f'<div class="lane"><span>{name}</span><div title="{lasted:.2f} s">{bar}</div></div>'


def _step(step: Step) -> str:
    heading = f"<summary><b>{_text(step.heading)}</b> <small>{step.at:.2f} s</small></summary>"
    blocks = "".join(
        diff_html(text) if is_diff(text) else f"<pre>\n{_text(text)}</pre>" for text in step.texts
    )
    return f'<details open class="step {step.style}">{heading}{blocks}</details>'


def _cells(cells: Iterable[str]) -> str:
    return "".join(f"<span>{_text(cell)}</span>" for cell in cells)


def _text(text: str) -> str:
    return html.escape(printable(text))
