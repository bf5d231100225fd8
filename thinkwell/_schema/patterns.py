r"""Matches a schema's `pattern` in bounded time.

`re` tries one way to match after another. For a pattern such as `^(\w+\s?)+$` there are too many,
and it holds the interpreter's lock meanwhile, so no timeout can stop it. Such a pattern is matched
here instead, in all ways at once: each of its parts takes the set of places where it may begin to
the set of those where it may end. A set is an integer, with a bit for each place in the text.
"""

import functools
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

# The parser of `re` itself, so that both ways read a pattern alike. Its name changed in 3.11.
_parser: Any = vars(re).get("_parser") or vars(re)["sre_parse"]
_compiler: Any = vars(re).get("_compiler") or vars(re)["sre_compile"]

_DOLLAR = re.compile(r"\\.|\[\^?]?(?:\\.|[^]\\])*]|\$")  # Escapes and classes are passed over.
_CHARACTERS = ("LITERAL", "NOT_LITERAL", "IN", "ANY")
_REPEATS = ("MAX_REPEAT", "MIN_REPEAT", "POSSESSIVE_REPEAT")
#: With more choices in a row than this, `re` can take too long even if none is inside another.
_FEW_CHOICES = 2


class Text:
    def __init__(self, text: str) -> None:
        self.everywhere = (2 << len(text)) - 1
        self._text = text
        self._places: dict[int, int] = {}

    def places(self, atom: re.Pattern[str]) -> int:
        """Where a single character or an anchor matches."""
        if id(atom) not in self._places:
            bits = bytearray(b"0" * (len(self._text) + 1))
            for found in atom.finditer(self._text):
                bits[found.start()] = ord("1")
            self._places[id(atom)] = int(bits[::-1], 2)
        return self._places[id(atom)]

    def once(self, look: "Step") -> int:
        """Where a step leads from any place at all, as for a lookahead."""
        if id(look) not in self._places:
            self._places[id(look)] = look(self, self.everywhere)
        return self._places[id(look)]


Step: TypeAlias = Callable[[Text, int], int]


@functools.lru_cache(256)
def searcher(pattern: str) -> Callable[[str], object]:
    """Tells whether a text has a match. For a bad pattern, raise `ValueError` with the cure."""
    # Python's `$` also matches before a last newline. JSON Schema's does not.
    exact = _DOLLAR.sub(lambda found: r"\Z" if found[0] == "$" else found[0], pattern)
    exact = pattern if "(?m" in pattern else exact
    try:
        compiled, tree = re.compile(exact), _parser.parse(exact)
    except (re.error, OverflowError) as error:
        raise ValueError(
            f"{error}. Write it as Python's re does, such as [^\\W\\d_] for \\p{{L}} and "
            "(?P<name>...) for (?<name>...), or leave it out and use plan.check()"
        ) from None
    choices = list(_choices(tree, is_repeated=False))
    # A search that is not anchored also chooses where to begin.
    is_plain = not any(choices) and len(choices) + (not exact.startswith("^")) <= _FEW_CHOICES
    if is_plain:
        return compiled.search
    try:
        step = _sequence(tree, tree.state.flags, is_backward=False)
    except NotImplementedError:
        if not any(choices) and len(choices) <= _FEW_CHOICES + 1:
            return compiled.search
        raise ValueError(
            "it has a back-reference as well as many ways to match, which could take hours. "
            "Simplify it, or leave it out and use plan.check()"
        ) from None
    return lambda value: step(text := Text(value), text.everywhere)


def has_nested_choices(pattern: str) -> bool:
    return any(_choices(_parser.parse(pattern), is_repeated=False))


def _choices(node: Any, *, is_repeated: bool) -> Iterator[bool]:
    """For each place where a match can go several ways: whether that is inside a repeat."""
    if isinstance(node, _parser.SubPattern):
        for kind, parts in node:
            is_repeat = kind.name in _REPEATS
            if kind.name == "BRANCH" or (is_repeat and parts[0] != parts[1]):
                yield is_repeated
            yield from _choices(parts, is_repeated=is_repeated or (is_repeat and parts[1] > 1))
    elif isinstance(node, list | tuple):
        for part in node:
            yield from _choices(part, is_repeated=is_repeated)


def _sequence(nodes: Any, flags: int, *, is_backward: bool) -> Step:
    """Going backward, a step takes the places where it may end to those where it may begin."""
    steps = [_step(kind, parts, flags, is_backward) for kind, parts in nodes]
    steps = steps[::-1] if is_backward else steps

    def run(text: Text, places: int) -> int:
        for step in steps:
            places = places and step(text, places)
        return places

    return run


def _step(kind: Any, parts: Any, flags: int, is_backward: bool) -> Step:
    inner = functools.partial(_sequence, flags=flags, is_backward=is_backward)
    match kind.name, parts:
        case "SUBPATTERN", (_, added, removed, body):
            return inner(body, flags=_compiler._combine_flags(flags, added, removed))
        case "BRANCH", (_, branches):
            steps = list(map(inner, branches))
            return lambda text, at: functools.reduce(operator.or_, (it(text, at) for it in steps))
        case "MAX_REPEAT" | "MIN_REPEAT", (least, most, body):
            shortest, longest = body.getwidth()
            if 0 < shortest == longest and most == _parser.MAXREPEAT:
                required, backward = (
                    _repeat(inner(body), least, least),
                    inner(body, is_backward=True),
                )
                return _run_of(required, backward, shortest, is_backward)
            return _repeat(inner(body), least, most)
        case "ASSERT" | "ASSERT_NOT", (direction, body):
            look, flip = inner(body, is_backward=direction > 0), -(kind.name == "ASSERT_NOT")
            return lambda text, at: at & (text.once(look) ^ flip)
        case "AT" | "FAILURE", _:
            anchor = _atom((kind, parts), flags)
            return lambda text, at: at & text.places(anchor)
    if kind.name not in _CHARACTERS:
        raise NotImplementedError
    atom = _atom((kind, parts), flags)
    if is_backward:
        return lambda text, at: (at >> 1) & text.places(atom)
    return lambda text, at: (at & text.places(atom)) << 1


def _atom(node: Any, flags: int) -> re.Pattern[str]:
    tree = _parser.SubPattern(_parser.State(), [node])
    compiled: re.Pattern[str] = _compiler.compile(tree, flags)
    return compiled


def _repeat(step: Step, least: int, most: int) -> Step:
    def run(text: Text, places: int) -> int:
        for _ in range(least):
            before, places = places, step(text, places)
            if places == before:
                break
        new, count = places, least
        while new and count < most:
            new = step(text, new) & ~places
            places, count = places | new, count + 1
        return places

    return run


def _run_of(required: Step, backward: Step, width: int, is_backward: bool) -> Step:
    """Any number of a part of fixed width, in strides that double."""
    shift = operator.rshift if is_backward else operator.lshift

    def run(text: Text, places: int) -> int:
        places, stride = required(text, places), width
        can_go = text.once(backward) << (width if is_backward else 0)
        while places & can_go:
            places |= shift(places & can_go, stride)
            can_go &= (can_go << stride) if is_backward else (can_go >> stride)
            stride *= 2
        return places

    return run
