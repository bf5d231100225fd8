"""Refuses an option that cannot be honoured, so that none is dropped in silence."""

from collections.abc import Collection

from thinkwell._errors import UnsupportedError, per_item
from thinkwell._values.backend_options import Options, PromptCache
from thinkwell._values.items import Image

# Each of these asks for nothing, or is a hint, or is honoured above the seam.
_ALWAYS = frozenset({"model", "data_handling", "prompt_cache", "skip_context_limit_check"})


def cannot_honour(who: str, what: str, cure: str = "Leave it out.") -> UnsupportedError:
    return UnsupportedError(f"{who} cannot honour {what}. {cure}")


def refuse_others(who: str, options: Options, honoured: Collection[str]) -> None:
    for name, value in options.items():
        if name not in honoured and name not in _ALWAYS and value not in ("auto", [], (), {}):
            raise cannot_honour(who, f"{name}=", "Leave it out, or use another.")


def takes_no_pdf(who: str) -> UnsupportedError:
    cure = "Send its text, or its pages as images, or use another."
    return per_item(UnsupportedError(f"{who} takes no PDF. {cure}"))


def takes_no_image(who: str, whence: str = "in a prompt") -> UnsupportedError:
    problem = f"{who} takes no images {whence}, or may drop them."
    return per_item(UnsupportedError(f"{problem} Leave them out, or use another."))


def refuse_detail(who: str, image: Image) -> None:
    if image.detail not in (None, "auto"):
        raise cannot_honour(who, "an image's detail")


def cache_hint(who: str, options: Options, honoured: Collection[str]) -> PromptCache | None:
    """The `prompt_cache`, if it asks for caching. `honoured` is among "mode", "ttl" and "key"."""
    hint = options.get("prompt_cache")
    if not hint or hint["mode"] == "off":
        return None
    if hint.get("strict") and (lacking := hint.keys() - {"strict", *honoured}):
        raise cannot_honour(who, f"prompt_cache's {max(lacking)}", "Leave out that, or strict.")
    return hint


def is_temporary(status: int) -> bool:
    """Whether a request that got this HTTP status may succeed later."""
    return status in (408, 409, 429) or status >= 500
