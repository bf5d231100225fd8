"""`thinkwell types`"""

import ast
import builtins
import dataclasses
import json
import sys
from collections import abc
from contextlib import redirect_stdout
from enum import Enum
from pathlib import Path
from typing import Any, get_origin

from typing_extensions import is_typeddict

from thinkwell._errors import SchemaError
from thinkwell._schema import Schema, schema_of

from .run import module_for

_MODULE = "__thinkwell_types__"
_TYPE_MAKERS = {
    *("TypedDict", "NewType", "TypeVar", "TypeAliasType", "make_dataclass"),
    *("Enum", "IntEnum", "StrEnum", "Field", "schema_of"),
}


def print_types(file: str) -> int:
    try:
        statements, namespace, problems = _load(file)
    except ValueError as error:
        print(error, file=sys.stderr)
        return 1
    schemas = {}
    for name in _defined_names(statements):
        try:
            if _is_result_type(namespace.get(name)):
                schemas[name] = schema_of(namespace[name]).to_json_schema()
        except SchemaError as error:
            problems.append(f"{name}: {error}")
    if not schemas and not problems:
        problems.append(f"{file} defines no TypedDict, dataclass, Enum or alias at its top level.")
    print(json.dumps(schemas, indent=2))
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


def declared_type(file: str, name: str) -> Any:
    """A type from a file, of which only the declarations are run."""
    statements, namespace, problems = _load(file)
    if name not in namespace:
        types = [
            each for each in _defined_names(statements) if _is_result_type(namespace.get(each))
        ]
        known = f" It has: {', '.join(types)}." if types else ""
        raise ValueError("\n".join([f"{file} has no type {name!r}.{known}", *problems]))
    return namespace[name]


def _load(file: str) -> tuple[list[ast.stmt], dict[str, Any], list[str]]:
    """The file's statements, what they declare, and the problems with that."""
    try:
        statements = ast.parse(Path(file).read_bytes(), file).body
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"{file} is not valid Python: {error}") from None
    namespace = vars(module_for(file, _MODULE))
    _place_in_package(file, namespace)
    with redirect_stdout(sys.stderr):
        return statements, namespace, _declare(statements, file, namespace)


def _declare(statements: list[ast.stmt], file: str, namespace: dict[str, Any]) -> list[str]:
    """Run only the declarations, since the rest of a script would start an agent."""
    futures = [s for s in statements if isinstance(s, ast.ImportFrom) and s.module == "__future__"]
    problems = []
    for statement in map(_pruned, statements):
        try:
            if not _only_declares(statement):
                raise NameError("it calls a function")
            exec(compile(ast.Module([*futures, statement], []), file, "exec"), namespace)
        except Exception as error:
            # A plain variable may well need `sys.argv`, or a statement that was passed over.
            if _makes_a_type(statement, namespace) or isinstance(error, ImportError | SchemaError):
                note = " Only imports and declarations are run." * isinstance(error, NameError)
                problems.append(f"{file}:{statement.lineno}: {error}.{note}")
    return problems


def _pruned(node: ast.stmt) -> ast.stmt:
    """An `if` or a `try`, with only the declarations left in its branches."""
    if isinstance(node, ast.If | ast.Try):
        blocks = [node.body, node.orelse, *(each.body for each in getattr(node, "handlers", ()))]
        for block in filter(None, [*blocks, getattr(node, "finalbody", [])]):
            kept = list(filter(_only_declares, map(_pruned, block)))
            block[:] = kept or [ast.copy_location(ast.Pass(), block[0])]
    return node


def _makes_a_type(node: ast.stmt, namespace: dict[str, Any]) -> bool:
    match node:
        case ast.Assign(value=ast.Call(func=maker)):
            return ast.unparse(maker).split(".")[-1] in _TYPE_MAKERS
        case ast.Assign(value=ast.Subscript(value=ast.Name(id=name))):
            generic = namespace.get(name, getattr(builtins, name, None))
            return isinstance(generic, type) or type(generic).__module__.startswith("typing")
    return isinstance(node, ast.ClassDef)


def _place_in_package(file: str, namespace: dict[str, Any]) -> None:
    """Let its relative imports work."""
    folder, names = Path(file).resolve().parent, list[str]()
    while (folder / "__init__.py").exists() and folder.name:
        folder, names = folder.parent, [folder.name, *names]
    if names:
        sys.path[0], namespace["__package__"] = str(folder), ".".join(names)


def _only_declares(node: ast.AST) -> bool:
    if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        return True
    if isinstance(node, ast.While | ast.For | ast.With | ast.Raise | ast.Assert):
        return False
    if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] not in _TYPE_MAKERS:
        return False
    return all(map(_only_declares, ast.iter_child_nodes(node)))


def _defined_names(statements: list[ast.stmt]) -> list[str]:
    names = []
    for node in statements:
        if isinstance(node, ast.ClassDef):
            names.append(node.name)
        elif isinstance(node, ast.If | ast.Try):
            names += _defined_names([*node.body, *node.orelse])
        elif _only_declares(node):
            stored = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.Name)]
            names += [each.id for each in stored if isinstance(each.ctx, ast.Store)]
    return names


def _is_result_type(value: Any) -> bool:
    if get_origin(value) is abc.Callable:
        return False
    if get_origin(value) or isinstance(value, Schema) or hasattr(value, "__value__"):
        return True
    return isinstance(value, type) and (
        is_typeddict(value)
        or dataclasses.is_dataclass(value)
        or issubclass(value, Enum)
        or hasattr(value, "model_json_schema")
    )
