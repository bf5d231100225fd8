"""A session's mode, model and reasoning effort."""

from collections.abc import Iterator
from typing import Any

from thinkwell._errors import AgentError, AuthenticationError, UnsupportedError
from thinkwell._runtime.threads import Deadline
from thinkwell._util.json import Json, dig
from thinkwell._values.backend_options import Options, Thinking

from ..client import Client
from ..profile import Modes

_NO_THINKING = ("none", "off")


class Settings:
    """Agents offer each of these as a config option, or through an older method of its own."""

    def __init__(self, client: Client, created: Json) -> None:
        self._client = client
        self._session = {"sessionId": created["sessionId"]}
        self._created = created
        self._model = dig(created, "models", "currentModelId")
        #: What a category was before a turn changed it.
        self._originals: dict[str, Any] = {}
        self._options: dict[Any, Json] = {}
        self.update(created)

    def update(self, message: Json) -> None:
        if isinstance(options := message.get("configOptions"), list):
            valid = [option for option in reversed(options) if dig(option, "id")]
            self._options = {
                str(option.get("category") or option["id"]): option for option in valid
            }

    @property
    def modes(self) -> Modes:
        current = dig(self._options, "mode", "currentValue")
        offered = self._choices("mode") or self._older("modes", "availableModes", "id")
        return Modes(str(current or dig(self._created, "modes", "currentModeId") or ""), offered)

    @property
    def default_model(self) -> str | None:
        now = dig(self._options, "model", "currentValue") or self._model
        model = self._originals.get("model") or now
        return model if isinstance(model, str) and model not in ("", "default") else None

    def enter_mode(self, mode: str, deadline: Deadline) -> None:
        if "mode" in self._options:
            self._choose("mode", mode, deadline)
        elif self.modes.current not in ("", mode):
            self.call("session/set_mode", {"modeId": mode}, deadline)

    def apply(self, options: Options, deadline: Deadline) -> None:
        """Set what the options name, and put back what an earlier turn changed."""
        model = options.get("model", self._originals.get("model"))
        if model is not None:
            self._set_model(model, deadline)
        # The efforts on offer depend on the model, so this comes second.
        if "thinking" in options:
            self._set_effort(options["thinking"], deadline)
        elif (original := self._originals.get("thought_level")) in self._choices("thought_level"):
            self._choose("thought_level", original, deadline)

    def call(self, method: str, params: Json, deadline: Deadline) -> Json:
        reply = self._client.peer.request(method, {**self._session, **params})
        return self._client.wait(reply, deadline, "change a session's settings")

    def describe(self) -> dict[str, str]:
        offers = {
            "models": self._choices("model") or self._older("models", "availableModels", "modelId"),
            "modes": self.modes.offered,
            "thinking": self._choices("thought_level"),
        }
        return {label: ", ".join(choices) or "no choice" for label, choices in offers.items()}

    def _set_model(self, model: str, deadline: Deadline) -> None:
        if "model" in self._options:
            self._choose("model", model, deadline)
        elif self._model is None:
            raise UnsupportedError("This agent lets no client choose its model. Leave out model=.")
        elif model != self._model:
            self._originals.setdefault("model", self._model)
            self._model = ""  # Unknown, should the call be cut short.
            self.call("session/set_model", {"modelId": model}, deadline)
            self._model = model

    def _set_effort(self, thinking: Thinking, deadline: Deadline) -> None:
        choices = self._choices("thought_level")
        effort = thinking.get("effort") if thinking["enabled"] else "none"
        if not choices:
            raise UnsupportedError(
                "This agent cannot set the reasoning effort of this model. Leave out thinking=."
            )
        if effort is None:  # Any thinking will do.
            if self._options["thought_level"].get("currentValue") not in _NO_THINKING:
                return
            effort = "medium"
        spellings = _NO_THINKING if effort == "none" else (effort,)
        offered = [spelling for spelling in spellings if spelling in choices]
        if not offered:
            raise self._not_offered("thought_level", effort)
        self._choose("thought_level", offered[0], deadline)

    def _choose(self, category: str, value: Any, deadline: Deadline) -> None:
        option = self._options[category]
        if option.get("currentValue") == value:
            return
        self._originals.setdefault(category, option.get("currentValue"))
        option["currentValue"] = None  # Unknown, should the call be cut short.
        params = {"configId": option["id"], "value": value}
        try:
            # An agent may know names that it does not list, so it has the last word.
            reply = self.call("session/set_config_option", params, deadline)
        except AgentError as error:
            refused = not (self._client.is_spent or isinstance(error, AuthenticationError))
            if refused and value not in self._choices(category):
                raise self._not_offered(category, value) from error
            raise
        option["currentValue"] = value
        self.update(reply)

    def _choices(self, category: str) -> list[str]:
        return list(_values(dig(self._options, category, "options")))

    def _older(self, group: str, key: str, id: str) -> list[str]:
        """The choices as agents gave them before there were config options."""
        choices = dig(self._created, group, key)
        return [str(dig(each, id)) for each in choices] if isinstance(choices, list) else []

    def _not_offered(self, category: str, value: object) -> UnsupportedError:
        what = {"thought_level": "reasoning effort"}.get(category, category)
        choices = ", ".join(self._choices(category))
        return UnsupportedError(f"This agent has no {what} {value!r}. Choose one of: {choices}.")


def _values(options: Any) -> Iterator[str]:
    for option in options if isinstance(options, list) else ():
        if isinstance(value := dig(option, "value"), str):
            yield value
        yield from _values(dig(option, "options"))  # A group.
