"""Parsers for the values that JSON carries as text. Each raises `ValueError`."""

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from urllib.parse import urlsplit
from uuid import UUID

# `fromisoformat` takes different texts on different Pythons, so these say what is accepted.
_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"(\d\d:\d\d)(?:(:\d\d)(?:\.(\d+))?)?([Zz]|[+-]\d\d:\d\d)?"
#: ISO 8601, without years and months, whose lengths vary.
DURATION = r"^(-?)P(?:(N)W)?(?:(N)D)?(?:T(?:(N)H)?(?:(N)M)?(?:(N)S)?)?$".replace(
    "N", r"[0-9]+(?:\.[0-9]+)?"
)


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


def parse_duration(text: str) -> timedelta:
    sign, *amounts = _match(DURATION, text, "P1DT2H30M").groups()
    units = zip(("weeks", "days", "hours", "minutes", "seconds"), amounts, strict=True)
    if not (given := {unit: float(amount) for unit, amount in units if amount}):
        raise ValueError("write it like P1DT2H30M")
    return -timedelta(**given) if sign else timedelta(**given)


def write_duration(span: timedelta) -> str:
    sign, span = "-" if span < timedelta() else "", abs(span)
    minutes, seconds = divmod(span.seconds, 60)
    exact = f"{seconds}.{span.microseconds:06}".rstrip("0").rstrip(".")
    amounts = {"H": str(minutes // 60), "M": str(minutes % 60), "S": exact}
    clock = "".join(amount + unit for unit, amount in amounts.items() if amount != "0")
    days = f"{span.days}D" if span.days or not clock else ""
    return f"{sign}P{days}{clock and 'T'}{clock}"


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
