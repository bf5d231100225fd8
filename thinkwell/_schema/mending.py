"""Mends the slips whose meaning is certain, so that the agent need not be asked again."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from thinkwell._util.json import parse_leniently

from .faults import Path
from .marks import FlagNames, LabelledRow, MemberName, choice_key, is_alias

_ABSENT = object()


def mended(data: Any, causes: Iterable[tuple[Path, Any]], *, null_is_absent: bool) -> Any:
    """A copy of the data in which each slip that has one cure is mended, or else `data` itself."""
    cures: dict[Path, list[Any]] = {}
    for path, error in causes:
        for cure in _cures(error, null_is_absent):
            # An error about an object's key has the path of the object.
            if _at(data, path) is error.instance and cure not in cures.setdefault(path, []):
                cures[path].append(cure)
    certain = {path: found[0] for path, found in cures.items() if len(found) == 1}
    if not certain:
        return data
    root = [copy.deepcopy(data)]
    for path in certain:
        if not any(path[:length] in certain for length in range(len(path))):  # Not in another.
            *parents, last = (0, *path)
            if certain[path] is _ABSENT:
                del _at(root, parents)[last]
            else:
                _at(root, parents)[last] = certain[path]
    return root[0]


def _cures(error: Any, null_is_absent: bool) -> Iterator[Any]:
    sent, wanted = error.instance, error.validator_value
    if is_alias(wanted, sent):
        yield wanted.aliases[choice_key(sent)]
    elif error.validator == "null" and null_is_absent:
        yield _ABSENT
    elif error.validator not in ("type", "enum"):
        return
    elif isinstance(sent, LabelledRow | MemberName | FlagNames):
        yield sent.bare
    elif isinstance(sent, str) and error.validator == "type":
        with suppress(ValueError):  # An array or an object that was sent as text.
            parsed = parse_leniently(sent)
            kind = {"dict": "object", "list": "array"}.get(type(parsed).__name__)
            if kind and kind in wanted:
                yield parsed


def _at(data: Any, path: Iterable[Any]) -> Any:
    for step in path:
        data = data[step]
    return data
