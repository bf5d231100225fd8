"""Parsers for the values that JSON carries as text. Each raises `ValueError`."""

import re
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from urllib.parse import urlsplit
from uuid import UUID

# `fromisoformat` takes different texts on different Pythons, so these say what is accepted.
_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"(\d\d:\d\d)(?:(:\d\d)(?:\.(\d+))?)?([Zz]|[+-]\d\d:\d\d)?"


def _match(pattern: str, text: str, example: str) -> re.Match[str]:
    if match := re.fullmatch(pattern, text, re.ASCII):
        return match
    raise ValueError(f"write it like {example}")


def parse_date(text: str) -> date:
    return date.fromisoformat(_match(_DATE, text, "2030-01-31")[0])


def parse_time(text: str) -> time:
    minutes, seconds, fraction, zone = _match(_TIME, text, "14:30:00").groups("")
    offset = zone.upper().replace("Z", "+00:00")
    return time.fromisoformat(f"{minutes}{seconds or ':00'}.{fraction[:6]:0<6}{offset}")


def parse_datetime(text: str) -> datetime:
    match = _match(f"({_DATE})[Tt ]({_TIME})", text, "2030-01-31T14:30:00Z")
    return datetime.combine(parse_date(match[1]), parse_time(match[2]))


def parse_decimal(text: str) -> Decimal:
    return Decimal(_match(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,6})?", text, "12.50")[0])


def _parse_uri(text: str) -> str:
    if not urlsplit(text).scheme or " " in text:
        raise ValueError("write it like https://example.com/page")
    return text


PARSERS: dict[str, Callable[[str], object]] = {
    "date": parse_date,
    "time": parse_time,
    "date-time": parse_datetime,
    "decimal": parse_decimal,
    "uri": _parse_uri,
    "uuid": UUID,
}
