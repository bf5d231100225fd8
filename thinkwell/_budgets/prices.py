"""What tokens cost, for an agent that does not say."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias, cast

from typing_extensions import NotRequired, TypedDict

from thinkwell._errors import UnsupportedError
from thinkwell._util.arguments import check_keys
from thinkwell._values.usage import RequestUsage, Usage

#: What Anthropic and OpenAI charge for a write to a prompt cache, as a multiple of other input.
_WRITE, _HOUR_WRITE = 1.25, 2
#: Before a model's name, these say that it runs on the user's own machine.
_SELF_HOSTED = ("ollama/", "lmstudio/", "llama.cpp/")


class Prices(TypedDict):
    """US dollars for a million tokens.

    By default, cached input costs as much as any other, and a write to the cache a quarter more.
    """

    input: float
    cached_input: NotRequired[float]
    cache_write: NotRequired[float]
    output: float


PriceList: TypeAlias = Prices | Mapping[str, Prices] | Literal["auto"]
#: Gives the cost of some usage on a model, or None if that model's prices are not known.
Pricer: TypeAlias = Callable[[Usage, str | None], float | None]


class Pricing(NamedTuple):
    pricer: Pricer
    #: Whether they are for the agent's own model alone, whose name may not be known.
    is_for_own_model: bool = False
    is_published: bool = False


def read_prices(prices: Any) -> Pricing:
    if prices == "auto":
        try:
            import genai_prices  # noqa: F401
        except ImportError:
            raise UnsupportedError(
                'prices="auto" needs genai-prices. In a clone of Thinkwell, run: '
                'pip install ".[prices]"'
            ) from None
        return Pricing(_published_cost, is_published=True)
    if isinstance(prices, Mapping) and any(isinstance(it, Mapping) for it in prices.values()):
        by_model = {model: _checked(f"prices[{model!r}]", it) for model, it in prices.items()}
        return Pricing(partial(_listed_cost, by_model))
    own = _checked("prices", prices)
    return Pricing(lambda usage, model: _cost_at(own, usage), is_for_own_model=True)


def _checked(name: str, prices: Any) -> Prices:
    check_keys(f'{name}, if not "auto",' if name == "prices" else name, prices, Prices)
    for key, price in prices.items():
        is_number = isinstance(price, int | float) and not isinstance(price, bool)
        if not (is_number and 0 <= price < math.inf):
            raise ValueError(f"{name}[{key!r}] must be dollars, 0 or more. Got {price!r}.")
    return cast(Prices, dict(prices))


def _listed_cost(by_model: Mapping[str, Prices], usage: Usage, model: str | None) -> float | None:
    return _cost_at(by_model[model], usage) if model and model in by_model else None


def _cost_at(prices: Prices, usage: Usage) -> float:
    read, cached, writes, hour_writes = _input_of(usage)
    write, hour_write = (
        prices.get("cache_write", prices["input"] * n) for n in (_WRITE, _HOUR_WRITE)
    )
    return (
        (read - cached - writes) * prices["input"]
        + cached * prices.get("cached_input", prices["input"])
        + (writes - hour_writes) * write
        + hour_writes * hour_write
        + (usage.output_tokens or 0) * prices["output"]
    ) / 1e6


def _published_cost(usage: Usage, model: str | None) -> float | None:
    import genai_prices

    if not model or model.startswith(_SELF_HOSTED):
        return None
    read, cached, writes, hour_writes = _input_of(usage)
    tokens = genai_prices.Usage(
        input_tokens=read,
        cache_read_tokens=cached,
        cache_write_tokens=writes,
        cache_write_1h_tokens=hour_writes or None,
        output_tokens=max(0, usage.output_tokens or 0),
    )
    try:
        # Some agents put the vendor before the model's name.
        return float(genai_prices.calc_price(tokens, model.rpartition("/")[2]).total_price)
    except LookupError:
        return None


def _input_of(usage: Usage) -> tuple[int, int, int, int]:
    """All of it; what of that was read from the cache, and written to it; and that for an hour."""
    read = max(0, usage.input_tokens or 0)
    cached = min(read, max(0, usage.cached_input_tokens or 0))
    writes = min(read - cached, max(0, usage.cache_write_tokens or 0))
    hour_writes = usage.hour_write_tokens if isinstance(usage, RequestUsage) else 0
    return read, cached, writes, min(writes, hour_writes)
