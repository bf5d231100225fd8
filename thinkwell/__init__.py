"""Ask an AI agent a question from blocking Python, and get a checked, typed result.

The manual is in this package's `docs` folder.
"""

from typing import TYPE_CHECKING
from warnings import warn as _warn

from ._agent import Agent, Session
from ._batch import Results
from ._calls.stream import ResponseStream
from ._errors import (
    AgentError,
    AgentTimeoutError,
    AuthenticationError,
    BatchError,
    CacheError,
    CancelledError,
    ResultError,
    SchemaError,
    SkillError,
    ThinkwellError,
    UnsupportedError,
)
from ._events import ThoughtEvent
from ._open import open
from ._permissions import PermissionRequest
from ._plan import Plan
from ._progress import Progress
from ._response import Response, ResponseEvent
from ._schema import Field, SchemaProvider, schema_of
from ._skills import Skill
from ._stream import ThoughtStream
from ._usage import Usage
from ._version import __version__ as __version__

__all__ = [
    "Agent",
    "AgentError",
    "AgentTimeoutError",
    "AuthenticationError",
    "BatchError",
    "CacheError",
    "CancelledError",
    "Field",
    "PermissionRequest",
    "Plan",
    "Progress",
    "Response",
    "ResponseEvent",
    "ResponseStream",
    "ResultError",
    "Results",
    "SchemaError",
    "SchemaProvider",
    "Session",
    "Skill",
    "SkillError",
    "ThinkwellError",
    "ThoughtEvent",
    "ThoughtStream",
    "UnsupportedError",
    "Usage",
    "open",
    "schema_of",
]

if TYPE_CHECKING:  # A visible `__getattr__` would hide typos from type checkers.
    ThinkBuilder = Plan
else:

    def __getattr__(name):
        if name != "ThinkBuilder":
            raise AttributeError(f"module 'thinkwell' has no attribute {name!r}")
        _warn("ThinkBuilder is now called Plan.", DeprecationWarning, stacklevel=2)
        return Plan
