"""Reads the HTTP status of a model's failure, which each agent passes on in its own way."""

import re

from thinkwell._backends.support import is_temporary
from thinkwell._errors import AgentError
from thinkwell._util.json import dig

_STATUS = re.compile(r'(?:error:|status(?: ?code)?"?:?|HTTP|details": "|\() ?([45]\d\d)\b', re.I)
_PASSING = re.compile("rate.?limit|overloaded|server_error|high demand", re.IGNORECASE)


def model_failure(message: str, detail: str, error: object = None) -> AgentError:
    """`detail` is what the agent said, and `error` its JSON-RPC error, if it sent one."""
    status = status_in(detail, error)
    if status is None:
        return AgentError(message, retryable=bool(_PASSING.search(detail)))
    return AgentError(message, status=status, retryable=is_temporary(status))


def status_in(detail: str, error: object) -> int | None:
    for code in (
        dig(error, "code"),
        dig(error, "data", "statusCode"),
        dig(error, "data", "status"),
    ):
        if isinstance(code, int) and 400 <= code < 600:
            return code
    return int(found[1]) if (found := _STATUS.search(detail)) else None
