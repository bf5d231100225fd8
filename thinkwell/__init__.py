"""Ask an AI agent a question from blocking Python, and get a checked, typed result.

The manual is in this package's `docs` folder.
"""

import typing as _typing
import warnings as _warnings

from . import _pickles, types
from ._agent import Agent, Session, open
from ._batch import Progress, Results
from ._budgets.budget import Budget
from ._edits import Edit
from ._errors import (
    AgentError,
    AgentTimeoutError,
    AuthenticationError,
    BatchError,
    BudgetError,
    CacheError,
    CancelledError,
    DeclinedError,
    EditError,
    ResultError,
    SchemaError,
    SessionError,
    SkillError,
    ThinkwellError,
    UnsupportedError,
)
from ._mcp import mcp_server
from ._plans.plan import Plan
from ._records.run import Run
from ._records.telemetry import instrument
from ._schema import Field, SchemaProvider, schema_of
from ._scoring import Score
from ._skills import Skill
from ._streams import ResponseStream, ThoughtStream
from ._values.events import ThoughtEvent
from ._values.permissions import PermissionRequest
from ._values.response import Response, ResponseEvent
from ._values.usage import Usage
from ._version import __version__ as __version__

__all__ = [
    "Agent",
    "AgentError",
    "AgentTimeoutError",
    "AuthenticationError",
    "BatchError",
    "Budget",
    "BudgetError",
    "CacheError",
    "CancelledError",
    "DeclinedError",
    "Edit",
    "EditError",
    "Field",
    "PermissionRequest",
    "Plan",
    "Progress",
    "Response",
    "ResponseEvent",
    "ResponseStream",
    "ResultError",
    "Results",
    "Run",
    "SchemaError",
    "SchemaProvider",
    "Score",
    "Session",
    "SessionError",
    "Skill",
    "SkillError",
    "ThinkwellError",
    "ThoughtEvent",
    "ThoughtStream",
    "UnsupportedError",
    "Usage",
    "instrument",
    "mcp_server",
    "open",
    "schema_of",
]

_pickles.claim_classes(__name__, __all__)
_pickles.claim_classes(types.__name__, types.__all__)
_pickles.keep_old_pickles_loading()

if _typing.TYPE_CHECKING:  # A visible `__getattr__` would hide typos from type checkers.
    ThinkBuilder = Plan
else:

    def __getattr__(name):
        if name != "ThinkBuilder":
            raise AttributeError(f"module 'thinkwell' has no attribute {name!r}")
        _warnings.warn("ThinkBuilder is now called Plan.", DeprecationWarning, stacklevel=2)
        return Plan
