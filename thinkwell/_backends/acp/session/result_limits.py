"""Refuses a tool's result that an agent would cut, drop or summarize before its model reads it."""

import re

from thinkwell._backends.seam import ToolReply
from thinkwell._backends.unsupported import takes_no_image
from thinkwell._errors import UnsupportedError, per_item

from ..profile import Profile

#: Roughly a token of the usual tokenizers. Digits and most scripts take far more than prose does.
_TOKEN = re.compile(r"[A-Z]?[a-z]{1,8}|[A-Z]{1,2}|\d{1,3}|[!-/:-@[-`{-~]{1,2}|\s{2,}|[^ ]")
#: At about this share of its window, an agent replaces the conversation with a summary.
_FULL = 0.9


class ResultLimits:
    """Those of one session."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._window: int | None = None
        #: The tokens of the results since the model's last request.
        self._unread = 0

    def note_request(self, window: object) -> None:
        """The agent has told of its context, as it does for each request of its model."""
        self._window, self._unread = window if isinstance(window, int) else None, 0

    def check(self, tool: str, reply: ToolReply) -> None:
        name, text = self._profile.name, reply.text
        if reply.images and "results" in self._profile.drops_images_in:
            raise takes_no_image(name, f"from a tool such as {tool}")
        if self._profile.result_limit:
            most, unit = self._profile.result_limit
            # JavaScript counts a character beyond the first 65,536 as two.
            size = len(text.encode()) if unit == "bytes" else len(text.encode("utf-16-le")) // 2
            if size > most:
                raise _too_long(f"{tool} returned {size:,} {unit}, and {name} takes only {most:,}")
        if self._window:
            self._unread += _TOKEN.subn("", text)[1]
            if self._unread > _FULL * self._window:
                raise _too_long(
                    f"{tool} brought the results that are unread to about {self._unread:,} tokens, "
                    f"and the context window of {name} has {self._window:,}"
                )


def _too_long(problem: str) -> UnsupportedError:
    return per_item(
        UnsupportedError(
            f"The tool {problem}. Its model would see only a part. Return less, as by pages, or "
            "use another agent."
        )
    )
