"""Reads from a failure's words whether it is a limit, and when that lifts."""

import re
from contextlib import suppress
from datetime import date, datetime, timezone

from .limiter import moment_in

_LIMIT = re.compile(
    r"rate.?limit|usage.?limit|too many requests|resource.exhausted|(?<!disk )quota"
    r"|hit your .*limit",
    re.IGNORECASE,
)
#: These last until somebody pays.
_SPENT = re.compile(
    "insufficient_quota|credit balance is too low|specified (workspace )?API usage limits"
    r"|enforced_spend_limit_reached|Quota exceeded\. Check your plan",
    re.IGNORECASE,
)
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905
_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}


def is_about_limit(text: str) -> bool:
    return bool(_LIMIT.search(text))


def is_spent(text: str) -> bool:
    return bool(_SPENT.search(text))


def lifting_time(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError, OSError):
        if found := re.search(r'resets_?at"?: ?(\d{9,11})\b', text, re.IGNORECASE):
            return datetime.fromtimestamp(int(found[1]), timezone.utc)
        if found := re.search(
            r'(?:"resetsAt": ?"|regain access on )([\d-]{10})(?:T| at )([\d:]+)', text
        ):
            return datetime.fromisoformat(f"{found[1]}T{found[2]}+00:00")
        if found := re.search(
            r"(?:again in|retry in|reset after) ((?:[\d.]+(?:ms|[dhms]))+)\b", text
        ):
            amounts = re.findall(r"([\d.]+)(ms|[dhms])", found[1])
            return moment_in(sum(float(number) * _SECONDS[unit] for number, unit in amounts))
        return _local_time(text)
    return None


def _local_time(text: str) -> datetime | None:
    """As codex gives it: cut to the minute, and with a date unless that is today."""
    found = re.search(r"again at (?:(\w{3}) (\d+)\w\w, (\d{4}) )?(\d+):(\d\d) ([AP])M", text)
    if not found:
        return None
    month, day, year, hour, minute, half = found.groups()
    on = date(int(year), _MONTHS.index(month) + 1, int(day)) if month else date.today()
    hour = int(hour) % 12 + 12 * (half == "P")
    moment = datetime(on.year, on.month, on.day, hour, int(minute)).astimezone(timezone.utc)
    return moment if moment > moment_in(0) else None
