"""Python types to JSON Schema, and JSON to checked Python values."""

from .checker import Checked, Checker, Invalid, load_validator
from .encode import to_data
from .field import Field
from .providers import (
    Parameters,
    Schema,
    SchemaProvider,
    checker_for,
    checker_for_server,
    schema_of,
)

__all__ = [
    "Checked",
    "Checker",
    "Field",
    "Invalid",
    "Parameters",
    "Schema",
    "SchemaProvider",
    "checker_for",
    "checker_for_server",
    "load_validator",
    "schema_of",
    "to_data",
]
