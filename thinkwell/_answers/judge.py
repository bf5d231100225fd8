"""The goal of a plan: a valid answer, within a bounded number of second chances."""

from collections.abc import Callable, Collection
from io import StringIO
from typing import Any

from thinkwell._backends.model_text import calls_in, parse_inline_calls, parse_message
from thinkwell._backends.seam import (
    ACCEPTED,
    AnswerForm,
    Ended,
    NewMessage,
    PermissionCall,
    Prompt,
    ToolReply,
)
from thinkwell._errors import DeclinedError, ResultError, UnsupportedError, shorten
from thinkwell._schema import Checked, Checker, Invalid
from thinkwell._turns.task import Goal, Observed, Rejection, TurnObservers
from thinkwell._util.json import as_text, canonical, dig, to_text
from thinkwell._util.text import bullets, paragraphs
from thinkwell._values.events import Message, Thought, ToolStart

from .prompt_wording import (
    LACKS_KEY,
    RESULT_KEY,
    ask_again,
    ask_for_value,
    ask_to_use_tools,
    tell_result,
)

#: The characters of a coding agent's last message that are kept.
MESSAGE_LIMIT = 1_000_000
#: How often a turn may call the user's tools by writing the calls as text.
_MOST_INLINE_CALLS = 50
_STOPPED_SHORT = ("max_tokens", "max_turn_requests", "refusal", "cancelled", "denied", "malformed")


class NoValue(Invalid):
    """A message has JSON in it, but does not offer that as its answer."""


class LastMessage:
    """Follows a turn's events, to know the message that it ends with."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        #: Whether the agent went on to use a tool, so that the message was only commentary.
        self.is_superseded = False
        self._text = StringIO()
        self._room = MESSAGE_LIMIT
        self._is_over = False

    @property
    def text(self) -> str:
        return self._text.getvalue()

    @property
    def is_cut(self) -> bool:
        return self._room <= 0

    def observe(self, event: Observed) -> None:
        if isinstance(event, Message):
            if self._is_over:
                if not event.text.strip():
                    return
                self.clear()
            if self._room > 0:
                self._room -= self._text.write(event.text)
        elif isinstance(event, ToolStart | PermissionCall):
            self.supersede()
        elif isinstance(event, NewMessage) or (isinstance(event, Thought) and event.text):
            self._is_over = True

    def supersede(self) -> None:
        self._is_over = self.is_superseded = True


class Judge(Goal):
    """An answer comes as a call of the form's tool or, failing that, ends the last message."""

    def __init__(
        self,
        checker: Checker,
        form: AnswerForm,
        retries: int,
        observers: TurnObservers,
        offered: Collection[str],
        finish: Callable[[Checked], Checked] = lambda answer: answer,
        held: AnswerForm | None = None,
        last_edit: Callable[[], Any] = lambda: None,
    ) -> None:
        """`finish` gives what the caller gets for a valid answer, or raises `Invalid`.

        A model that ends its work in words is asked for the value in the form `held`. `last_edit`
        gives what an edit had come to, for the error if there is no result.
        """
        self._observers = observers
        self._checker = checker
        self._finish = finish
        self._last_edit = last_edit
        self._offered = offered
        self._form = form
        self._held = held
        #: The form that the latest prompt asked for.
        self._asked = form
        self._words = ""
        self._may_give_up = bool(held and held.has_way_out)
        self._attempts = retries + 1
        self._retries = retries
        #: The arguments of each call of the user's tools.
        self._called: set[str] = set()
        self._inline_calls = 0
        self._message = LastMessage()
        self.observe = self._message.observe

    def intercept(self, tool: str | None, arguments: Any) -> ToolReply | None:
        self._message.supersede()
        if tool is None or tool not in (self._form.tool, self._form.give_up_tool):
            self._called.add(canonical(arguments))
            return None
        if tool == self._form.give_up_tool:
            reason = as_text(dig(arguments, "reason") or arguments or "")
            raise self._declined(reason, self._message.text, self._last_attempt())
        try:
            self._accept(self._checker.check_under(self._form.key, arguments))
        except Invalid as invalid:
            if invalid.uses_retry:
                self._observers.note(Rejection(invalid.value, invalid.problems))
                self._spend_retry(self._message.text, None)
            request = ask_again(invalid.problems, self._form, has_tools=True)
            return ToolReply(paragraphs(self._observers.news_of_denials(), request), is_error=True)
        return ACCEPTED

    def run_inline_calls(self, ended: Ended, run: Callable[[str, Any], ToolReply]) -> str | None:
        calls = (
            [] if self.is_reached else parse_inline_calls(self._final_text(ended), self._offered)
        )
        if any(name not in (self._form.tool, self._form.give_up_tool) for name, _ in calls):
            self._inline_calls += 1
            if ended.is_out_of_rounds or self._inline_calls > _MOST_INLINE_CALLS:
                return None
        replies = [(name, run(name, arguments)) for name, arguments in calls]
        if any(reply.images for _, reply in replies):
            raise UnsupportedError(
                "A tool returned an image, but the agent wrote that call as text, and so can only "
                "be answered in text. Add the image to the plan with image(), or use another agent."
            )
        results = [tell_result(name, reply) for name, reply in replies]
        return None if self.is_reached else paragraphs(*results) or None

    def conclude(self, ended: Ended) -> str | None:
        if self.is_reached:
            return None
        if ended.stop_reason == "refusal":
            advice = ended.cause or "Reword the prompt."
            summary = f"The model refused to answer. {advice}"
            raise self._no_result(summary, "refusal", self._said(ended))
        problems: list[str] = []
        has_value = False
        try:
            if answer := self._answer_in(self._final_text(ended)):
                self._accept(answer)
                return None
        except Invalid as invalid:
            if not invalid.uses_retry:
                self._message.clear()
                return ask_again(invalid.problems, self._asked, has_tools=not ended.tools_unseen)
            problems, has_value = invalid.problems, not isinstance(invalid, NoValue)
            self._observers.note(Rejection(invalid.value, problems))
        if ended.is_out_of_rounds and not has_value:  # One from half of the work would be wrong.
            summary = (
                "The model used up its rounds of tool calls before it was done. Raise "
                "max_iterations= in open(), or ask for less."
            )
            raise self._no_result(summary, "max_turn_requests", self._said(ended))
        # It may have stopped only to say that it was denied.
        if not (news := self._observers.news_of_denials()):
            self._spend_retry(self._said(ended), ended)
        self._message.clear()
        if self._held and self._asked.tool and ended.stop_reason == "end_turn" and not has_value:
            has_begun = self._called or self._words
            self._words = ended.last_message or " "
            if not has_begun or self._names_a_new_call(ended.last_message):
                return ask_to_use_tools(self._form)
            self._asked = self._held
            return ask_for_value(self._held)
        return paragraphs(news, ask_again(problems, self._asked, has_tools=not ended.tools_unseen))

    def start_over(self) -> None:
        self._message.clear()

    def follow_up(self, prompt: Prompt) -> Prompt:
        is_as_before = self._asked is self._form
        return prompt if is_as_before else prompt._replace(answer=self._asked, tools=())

    def result(self) -> Checked:
        return self._accepted

    def _names_a_new_call(self, text: str) -> bool:
        """Otherwise a call among its words only tells of work that is done."""
        users = {*self._offered} - {self._form.tool or "", self._form.give_up_tool or ""}
        calls = [call for value in parse_message(text).values for call in calls_in(value, users)]
        return any(canonical(arguments) not in self._called for _, arguments in calls)

    def _accept(self, answer: Checked) -> None:
        self._accepted = self._finish(answer)
        self.is_reached = True

    def _said(self, ended: Ended) -> str:
        return ended.response.output_text if ended.response else self._message.text

    def _final_text(self, ended: Ended) -> str:
        """The text that may hold the answer: the last message, if it is whole and ends the turn."""
        if ended.stop_reason in _STOPPED_SHORT:
            return ""
        if ended.response:
            return ended.last_message
        return "" if self._message.is_cut or self._message.is_superseded else self._message.text

    def _answer_in(self, text: str) -> Checked | None:
        """The value that ends the text. Raise `Invalid` if that is wrong, or has a rival."""
        parsed = parse_message(text)
        if parsed.syntax_error:
            raise Invalid(text, [f"$: the message is not valid JSON: {parsed.syntax_error}"])
        if not parsed.values:
            return None
        *earlier, last = parsed.values
        if not parsed.ends_with_value:
            raise NoValue(last, ["$: more text follows the JSON, so it is no answer"])
        if calls_in(last, self._offered) or parse_inline_calls(text, self._offered):
            raise NoValue(last, ["$: this is a tool call written as text, so it did not run"])
        if self._observers.denied and not parsed.is_only_a_value:  # It may be saying what it lacks.
            raise Invalid(last, ["$: after a denial, JSON that follows other text is no answer"])
        if self._may_give_up and self._is_wrapper(last) and last.get(LACKS_KEY) is True:
            return self._no_answer(text, last.get(RESULT_KEY))
        answer = self._checked(last)
        if any(to_text(each) != to_text(last) and self._is_valid(each) for each in earlier):
            raise Invalid(last, ["$: the message holds several answers; give just one"])
        return answer

    def _is_wrapper(self, value: Any) -> bool:
        """Whether it is meant as the form that was asked for, and not as the bare answer."""
        keys = value.keys() if isinstance(value, dict) else set()
        fields = self._checker.schema.get("properties", {}).keys()
        if keys <= fields and not isinstance(dig(value, RESULT_KEY), dict):
            return False
        if LACKS_KEY in keys:  # In a session, a model may keep to the form of an earlier turn.
            return RESULT_KEY in keys or len(keys) == 1
        return keys == {self._asked.key} and not (self._asked.has_way_out and RESULT_KEY in fields)

    def _no_answer(self, text: str, guess: Any) -> Checked:
        """The model says that it made its result up. A type that takes None can say as much."""
        if "null" in to_text(self._checker.schema) and self._is_valid(None):  # `Any` has no say.
            return self._checker.check(None)
        reason = self._words.strip() or "The request does not give what it asks for."
        raise self._declined(reason, text, {"value": guess})

    def _checked(self, value: Any) -> Checked:
        if not self._is_wrapper(value):
            return self._checker.check(value)
        if not isinstance(value.get(LACKS_KEY, False), bool):
            raise Invalid(value, [f"$.{LACKS_KEY}: give true or false"])
        rest = {key: inner for key, inner in value.items() if key != LACKS_KEY}
        return self._checker.check_under(RESULT_KEY, rest)

    def _is_valid(self, value: Any) -> bool:
        try:
            return bool(self._checked(value))
        except Invalid:
            return False

    def _spend_retry(self, text: str, ended: Ended | None) -> None:
        if self._retries > 0:
            self._retries -= 1
            return
        attempts = f"{self._attempts} attempt{'s' if self._attempts > 1 else ''}"
        summary = f"The agent gave no valid answer in {attempts}. {self._advice(ended)}"
        summary += f" {ended.cause}" if ended and ended.cause else ""
        raise self._no_result(summary, ended.stop_reason if ended else None, text)

    def _advice(self, ended: Ended | None) -> str:
        if ended and ended.tools_unseen:
            return f"It never connected to the tool that takes the answer. {ended.tools_unseen}"
        if ended and ended.stop_reason == "max_tokens":
            return "The model's output was cut off at its token limit. Ask for less."
        if self._observers.denied:
            return "It was denied a permission. Allow that, or ask for less."
        return "Clarify the prompt or the type, or give a plan more retries=."

    def _no_result(self, summary: str, stop_reason: str | None, text: str) -> ResultError:
        details = self._last_attempt()
        faults = bullets("\nIts last answer had these problems:", details.get("problems", ()))
        said = f"\nIts last message: {shorten(text)}" if text else ""
        message = summary + self._observers.denials_text() + faults + said
        edit = self._last_edit()
        return ResultError(message, text=text, stop_reason=stop_reason, edit=edit, **details)

    def _declined(self, reason: str, text: str, details: dict[str, Any]) -> DeclinedError:
        denials = self._observers.denials_text()
        return gave_up(reason, denials, text=text, edit=self._last_edit(), **details)

    def _last_attempt(self) -> dict[str, Any]:
        return self._observers.rejected[-1]._asdict() if self._observers.rejected else {}


def gave_up(reason: str, denials: str = "", **details: Any) -> DeclinedError:
    summary = f"The agent gave up: {shorten(reason, 2000) or 'it gave no reason.'}"
    advice = denials or (
        "\nGive it what it lacks, or catch DeclinedError where there may be no answer. If a "
        "guess will do, pass a plan give_up=False."
    )
    return DeclinedError(summary + advice, reason=reason, **details)
