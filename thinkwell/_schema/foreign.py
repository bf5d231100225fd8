"""Schemas that were made elsewhere: by hand, by a `SchemaProvider` or by pydantic."""

import functools
import json
from typing import Any

from thinkwell._errors import SchemaError
from thinkwell._util.json import Json, to_text

from .checker import load_validator
from .marks import UncheckedPattern
from .pydantic_models import full_schema, is_pydantic
from .references import follow, retarget, transform
from .shapes import Shape, unchanged


def is_foreign(source: Any) -> bool:
    return hasattr(source, "to_json_schema") or is_pydantic(source)


def foreign_shape(source: Any) -> Shape:
    if is_pydantic(source):
        vetted(transform(schema := full_schema(source), _without_unchecked_pattern))
        is_hashable = source.__hash__ is not None
        return Shape(schema, lambda data: source.model_validate_json(to_text(data)), is_hashable)
    if checker := getattr(source, "_checker", None):  # It came from `schema_of`.
        return Shape(checker.schema, checker.build, hashable=False)
    return Shape(vetted(source.to_json_schema()), unchanged, hashable=False)


def vetted(schema: object) -> Json:
    """A private copy of the schema, which is valid and refers to nothing outside itself."""
    if not isinstance(schema, dict):
        raise SchemaError(f"A JSON Schema must be a dict. Got {schema!r}.")
    try:
        text = json.dumps(schema, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise SchemaError(f"A JSON Schema must hold only JSON values: {error}.") from None
    return _vetted(text)


@functools.lru_cache(256)
def _vetted(text: str) -> Json:
    schema: Json = json.loads(text)
    load_validator().check_schema(schema)

    def existing(reference: str) -> str:
        follow(schema, reference)
        return reference

    return retarget(schema, existing)


def _without_unchecked_pattern(node: Json) -> Json:
    return {key: value for key, value in node.items() if not isinstance(value, UncheckedPattern)}
