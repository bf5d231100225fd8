"""Where each public name is defined."""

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
