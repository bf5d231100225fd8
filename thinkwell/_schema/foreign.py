"""Schemas that were made elsewhere: by hand, by a `SchemaProvider` or by pydantic."""

import functools
import json
from typing import Any

from thinkwell._errors import SchemaError
from thinkwell._util.json import Json, to_text

from .checker import load_validator
from .references import follow, retarget, transform
from .shapes import Shape, unchanged


def is_foreign(source: Any) -> bool:
    return hasattr(source, "to_json_schema") or _is_pydantic(source)


def foreign_shape(source: Any) -> Shape:
    if _is_pydantic(source):
        return _pydantic_shape(source)
    # A `Schema` made from a type knows the way back to that type.
    build = source._checker.build if hasattr(source, "_checker") else unchanged
    return Shape(vetted(source.to_json_schema()), build, hashable=False)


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


def _is_pydantic(source: Any) -> bool:
    return isinstance(source, type) and hasattr(source, "model_json_schema")


def _pydantic_shape(model: Any) -> Shape:
    def close(node: Json) -> Json:
        # By default pydantic drops unknown keys in silence.
        is_open = "properties" in node and "additionalProperties" not in node
        return {**node, "additionalProperties": False} if is_open else node

    try:
        schema = model.model_json_schema()
    except Exception as error:
        raise SchemaError(f"{model.__name__} has no JSON Schema: {error}") from error
    return Shape(
        vetted(transform(schema, close)),
        lambda data: model.model_validate_json(to_text(data)),
        model.__hash__ is not None,
    )
