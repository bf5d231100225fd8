"""Tells a `Score` as text, and as HTML for a notebook."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from thinkwell._errors import first_line, shorten
from thinkwell._util.display import printable

_FEW_ROWS = 30
_MOST_CONFUSIONS = 5
_MOST_MISSES = 20
_STYLE = """
.tw-score p { margin: .2em 0 }
.tw-score table { margin: .8em 0 0; table-layout: auto }
.tw-score caption { caption-side: top; font-weight: 600; text-align: left; white-space: nowrap }
.tw-score .tw-table :is(th, td) { text-align: left; max-width: 36em; overflow-wrap: break-word }
"""


def as_text(score: Any) -> str:
    lines = list(_summary(score))
    for name, pairs in score.confusions.items():
        prefix = f"{name}: " if score.by_field else ""
        for (label, answer), count in pairs.most_common(_MOST_CONFUSIONS):
            lines.append(f"  {prefix}{_word(label)} taken for {_word(answer)}: {count:,}")
        if (more := len(pairs) - _MOST_CONFUSIONS) > 0:
            lines.append(f"  {prefix}and {more:,} more in .confusions")
    return printable("\n".join(lines))


def as_html(score: Any) -> str:
    headline, *lines = map(_escaped, _summary(score))
    parts = [f"<p><b>{headline}</b></p>", *(f"<p>{line}</p>" for line in lines)]
    parts += [_confusions(name, pairs) for name, pairs in score.confusions.items() if pairs]
    if misses := score.misses[:_MOST_MISSES]:
        some = f"The first {len(misses)} of {len(score.misses):,} misses"
        rows = [(it.index, it.item, it.label, it.error or it.answer) for it in misses]
        title = some if len(score.misses) > len(misses) else "Misses"
        parts.append(_table(title, ("", "Item", "Label", "Answer"), rows))
    # Jupyter would otherwise typeset what stands between two dollar signs.
    opening = f'<style>{_STYLE}</style><div class="tw-score tex2jax_ignore mathjax_ignore">'
    return f"{opening}{''.join(parts)}</div>"


def _summary(score: Any) -> Iterator[str]:
    low, high = (round(100 * end) for end in score.interval)
    price = "" if score.tokens is None else f", {score.tokens:,.0f} tokens a right answer"
    if score.cost:
        price = f", ${score.cost:,.{max(2, -math.floor(math.log10(score.cost)))}f} a right answer"
    yield f"{score.right:,} of {score.total:,} right ({low} to {high}%){price}"
    counts = {name: getattr(score, name) for name in ("wrong", "declined", "failed", "skipped")}
    if any(counts.values()):
        yield ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    yield from score._notes
    if score.total < _FEW_ROWS:
        yield "With so few rows, a difference from another score may be chance."
    if len(score.by_field) > 1:
        yield "By field: " + ", ".join(f"{name} {it:.0%}" for name, it in score.by_field.items())
    voted = [(right, share) for _, _, right, share in score._verdicts if share is not None]
    for title, is_whole in (("Where all votes agreed", True), ("Where they did not", False)):
        if rows := [right for right, share in voted if (share == 1) == is_whole]:
            yield f"{title}: {sum(rows):,} of {len(rows):,} right"


def _confusions(name: str, pairs: Counter[tuple[Any, Any]]) -> str:
    rows = [(*pair, count) for pair, count in pairs.most_common(_MOST_MISSES)]
    title = "Mistakes" if len(rows) == len(pairs) else "The commonest mistakes"
    return _table(f"{title} in {name}", ("Label", "Taken for", "Rows"), rows)


def _table(title: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        return f"<tr>{''.join(f'<{tag}>{_escaped(_word(cell))}</{tag}>' for cell in cells)}</tr>"

    head = f"<caption>{_escaped(title)}</caption><thead>{line('th', columns)}</thead>"
    body = "".join(line("td", row) for row in rows)
    return f'<table class="tw-table">{head}<tbody>{body}</tbody></table>'


def _word(value: Any) -> str:
    if isinstance(value, BaseException):
        value = f"{type(value).__name__}: {first_line(value)}"
    return shorten(" ".join(str(value).split()), 200)


def _escaped(text: str) -> str:
    import html

    return html.escape(printable(text))
