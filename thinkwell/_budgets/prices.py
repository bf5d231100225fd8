"""What tokens cost, for an agent that does not say."""

import functools
import math
from collections.abc import Callable
from typing import Literal, TypeAlias

from typing_extensions import NotRequired, TypedDict

from thinkwell._errors import UnsupportedError
from thinkwell._util.arguments import check_keys
from thinkwell._values.usage import Usage


class Prices(TypedDict):
    """US dollars for a million tokens. Cached input costs as much as any other by default."""

    input: float
    cached_input: NotRequired[float]
    output: float


#: Gives the cost of some usage on a model, or None if that model's prices are not known.
Pricer: TypeAlias = Callable[[Usage, str | None], float | None]


def pricer_for(prices: Prices | Literal["auto"]) -> Pricer:
    if prices == "auto":
        try:
            import genai_prices  # noqa: F401
        except ImportError:
            raise UnsupportedError(
                'prices="auto" needs genai-prices. In a clone of Thinkwell, run: '
                'pip install ".[prices]"'
            ) from None
        return _published_cost
    check_keys('prices, if not "auto",', prices, Prices)
    for name, price in prices.items():
        is_number = isinstance(price, int | float) and not isinstance(price, bool)
        if not (is_number and 0 <= price < math.inf):  # type: ignore[operator]
            raise ValueError(f"prices[{name!r}] must be dollars, 0 or more. Got {price!r}.")
    return functools.partial(_given_cost, prices.copy())


def _given_cost(prices: Prices, usage: Usage, model: str | None) -> float:
    cached = usage.cached_input_tokens or 0
    return (
        ((usage.input_tokens or 0) - cached) * prices["input"]
        + cached * prices.get("cached_input", prices["input"])
        + (usage.output_tokens or 0) * prices["output"]
    ) / 1e6


def _published_cost(usage: Usage, model: str | None) -> float | None:
    import genai_prices

    read = max(0, usage.input_tokens or 0)
    tokens = genai_prices.Usage(
        input_tokens=read,
        cache_read_tokens=min(read, max(0, usage.cached_input_tokens or 0)),
        output_tokens=max(0, usage.output_tokens or 0),
    )
    try:
        # Some agents put the vendor before the model's name.
        name = (model or "").rpartition("/")[2]
        return float(genai_prices.calc_price(tokens, name).total_price)
    except LookupError:
        return None
