"""The backend of an agent that only replays its cache."""

from thinkwell._backends.seam import Backend, Capabilities, Conversation, Setup
from thinkwell._errors import CacheError, fatal
from thinkwell._runtime.waiting import Deadline
from thinkwell._values.options import Options


class NoAgent(Backend):
    """It claims the real backend's capabilities, so that plans read as they would live."""

    def __init__(self, capabilities: Capabilities) -> None:
        self._capabilities = capabilities

    @property
    def capabilities(self) -> Capabilities:
        return self._capabilities

    def check(self, options: Options) -> None:
        pass

    def open(self, setup: Setup, deadline: Deadline) -> Conversation:
        raise fatal(
            CacheError(
                'cache_mode="replay" starts no agent, and only one-off plans are cached: with '
                "permissions beyond reading, only edits. For anything else, use another mode or "
                "testing.fake()."
            )
        )

    def close(self) -> None:
        pass
