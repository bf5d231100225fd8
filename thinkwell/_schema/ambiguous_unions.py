"""Finds the classes of a union that the same JSON could stand for."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from itertools import combinations, product
from typing import Any, NamedTuple

from thinkwell._errors import SchemaError
from thinkwell._util.json import Json, to_text

from .field import Inexpressible
from .marks import Choices, ClassObject
from .references import follow

_WITHOUT_EFFECT = ("title", "description", "default", "examples", "$defs")


class Candidate(NamedTuple):
    name: str
    identity: Hashable
    schema: Json


def candidates_in(root: Json, union: Json) -> list[list[Candidate]]:
    """The classes that each branch may give, if more than one branch gives any."""
    found = [list(_classes(root, branch, set())) for branch in union["anyOf"]]
    return found if sum(map(bool, found)) > 1 else []


def check_distinct(root: Json, union: Json) -> None:
    """Raise `Inexpressible` if the union has a class or a member that no JSON would single out."""
    for ours, theirs in combinations(candidates_in(root, union), 2):
        for a, b in product(ours, theirs):
            if a.identity == b.identity:
                continue
            if "enum" in a.schema and "enum" in b.schema:
                if shared := [each for each in a.schema["enum"] if each in b.schema["enum"]]:
                    raise Inexpressible(
                        f"{to_text(shared[0])} is in both {a.name} and {b.name}. Rename one, or "
                        "give each enum a field of its own"
                    )
            elif _is_within(root, a.schema, b.schema, {}) or _is_within(
                root, b.schema, a.schema, {}
            ):
                raise Inexpressible(
                    f"an answer could not tell {a.name} from {b.name}. Give each a field that "
                    'names it, such as `kind: Literal["..."]`'
                )


def told_apart(root: Json, wide: Json, others: list[Json]) -> Json:
    """If a class has only optional keys to tell it from another, require the first of them."""
    for narrow in others:
        own_keys = [key for key in wide["properties"] if key not in narrow["properties"]]
        with suppress(SchemaError):  # It refers to a type that is not yet defined.
            if own_keys and _is_within(root, narrow, wide, {}):
                wide = {**wide, "required": [*wide.get("required", ()), own_keys[0]]}
    return wide


def _classes(
    root: Json, schema: Any, seen: set[int], *, is_held: bool = False
) -> Iterator[Candidate]:
    schema = resolved(root, schema)
    if not isinstance(schema, dict) or id(schema) in seen:
        return
    seen = seen | {id(schema)}
    if isinstance(kind := schema.get("type"), ClassObject):
        yield Candidate(kind.name, kind.identity, schema)
    elif isinstance(choices := schema.get("enum"), Choices) and choices.owner:
        yield Candidate(choices.owner.__name__, choices.owner, schema)
    elif "anyOf" in schema:
        for branch in schema["anyOf"]:
            yield from _classes(root, branch, seen, is_held=is_held)
    elif not is_held:  # A list, a dict or a tuple is known by the classes that it holds.
        parts = [*schema.get("prefixItems", ()), *schema.get("properties", {}).values()]
        parts += [schema.get("items"), schema.get("additionalProperties")]
        if held := [each for part in parts for each in _classes(root, part, seen, is_held=True)]:
            names = " and ".join(dict.fromkeys(each.name for each in held))
            yield Candidate(
                f"an {kind} with {names}", tuple(each.identity for each in held), schema
            )


def _is_within(root: Json, narrow: Any, wide: Any, known: dict[tuple[int, int], bool]) -> bool:
    """Whether all that fits `narrow` surely fits `wide`. The checker catches what this misses."""
    narrow, wide = resolved(root, narrow), resolved(root, wide)
    if not isinstance(narrow, dict) or not isinstance(wide, dict):
        return narrow == wide or narrow is False or wide is True
    if (pair := (id(narrow), id(wide))) in known or narrow is wide:
        return known.get(pair, True)
    known[pair] = True  # For a type that holds itself, until something shows otherwise.

    def within(inner: Any, outer: Any) -> bool:
        return _is_within(root, inner, outer, known)

    def holds(word: str, ours: Any, theirs: Any) -> bool:
        match word:
            case "type":
                return ours == theirs or (ours, theirs) == ("integer", "number")
            case "required":
                return set(theirs) <= set(ours or ())
            case "enum":
                return ours is not None and {*map(to_text, ours)} <= {*map(to_text, theirs)}
            case "properties" if ours is not None:
                return all(name in theirs and within(ours[name], theirs[name]) for name in ours)
            case "additionalProperties" if "properties" not in wide:
                held = [ours, *narrow.get("properties", {}).values()]
                return all(within(each, theirs) for each in held)
            case "prefixItems" if len(ours or ()) == len(theirs):
                return all(map(within, ours, theirs))
            case "items" | "additionalProperties":
                return within(ours, theirs)
        return bool(word in _WITHOUT_EFFECT or ours == theirs)

    if "anyOf" in narrow:
        verdict = all(within(branch, wide) for branch in narrow["anyOf"])
    elif "anyOf" in wide:
        verdict = any(within(narrow, branch) for branch in wide["anyOf"])
    else:
        verdict = all(holds(word, narrow.get(word), wide[word]) for word in wide)
    known[pair] = verdict
    return verdict


def resolved(root: Json, schema: Any) -> Any:
    for _ in range(10):  # An alias may stand for itself.
        if not isinstance(schema, dict) or "$ref" not in schema:
            break
        schema = follow(root, schema["$ref"])
    return schema
