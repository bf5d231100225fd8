"""The goal of a plan: a valid answer, within a bounded number of second chances."""

from io import StringIO
from typing import Any

from thinkwell._backends.seam import ACCEPTED, AnswerForm, Ended, Event, ToolReply
from thinkwell._errors import ResultError, shorten
from thinkwell._schema import Checked, Checker, Invalid
from thinkwell._values.events import Message, ToolStart

from .prose import json_values
from .record import Record, Rejection
from .task import Goal
from .wording import ask_again

#: The characters of a coding agent's last message that are kept.
MESSAGE_LIMIT = 1_000_000
_ADVICE: dict[str | None, str] = {
    "denied": "It stopped at a denied permission. Widen permissions=, or ask for less.",
    "max_tokens": "The model's output was cut off at its token limit. Ask for less.",
}


class Judge(Goal):
    def __init__(self, checker: Checker, form: AnswerForm, retries: int, record: Record) -> None:
        self._record = record
        self._checker = checker
        self._form = form
        self._attempts = retries + 1
        self._retries = retries
        self._message = StringIO()
        self._message_is_over = False
        self._room = MESSAGE_LIMIT

    def observe(self, event: Event) -> None:
        if isinstance(event, Message):
            if self._message_is_over:
                self._message, self._message_is_over, self._room = StringIO(), False, MESSAGE_LIMIT
            if self._room > 0:
                self._room -= self._message.write(event.text)
        elif isinstance(event, ToolStart):
            self._message_is_over = True

    def intercept(self, tool: str, arguments: Any) -> ToolReply | None:
        self._message_is_over = True
        if tool != self._form.tool:
            return None
        try:
            self._accept(self._check_arguments(arguments))
        except Invalid as invalid:
            self._record.note(Rejection(invalid.value, invalid.problems))
            self._spend_retry(self._message.getvalue(), None)
            return ToolReply(ask_again(invalid.problems, by_tool=True), is_error=True)
        return ACCEPTED

    def conclude(self, ended: Ended) -> str | None:
        if self.is_reached:
            return None
        text = ended.response.output_text if ended.response else self._message.getvalue()
        is_cut = ended.stop_reason == "max_tokens" or (not ended.response and self._room <= 0)
        if ended.stop_reason == "refusal":
            raise self._no_result(
                "The model refused to answer. Reword the prompt.", "refusal", text
            )
        problems: list[str] = []
        try:
            if not is_cut and (answer := self._answer_in(text)):
                self._accept(answer)
                return None
        except Invalid as invalid:
            problems = invalid.problems
            self._record.note(Rejection(invalid.value, problems))
        self._spend_retry(text, ended)
        self._message, self._message_is_over = StringIO(), True
        has_tools = not (ended.tools_unseen or ended.is_out_of_rounds)
        return ask_again(problems, by_tool=bool(self._form.tool) and has_tools)

    def result(self) -> Checked:
        return self._accepted

    def _accept(self, answer: Checked) -> None:
        self._accepted = answer
        self.is_reached = True

    def _check_arguments(self, arguments: Any) -> Checked:
        if self._form.key:
            return self._checker.check_under(self._form.key, arguments)
        return self._checker.check(arguments)

    def _answer_in(self, text: str) -> Checked | None:
        """The one valid JSON value in it. Raise `Invalid` if it has only invalid ones."""
        valid, invalid = [], []
        for value in json_values(text):
            is_wrapped = isinstance(value, dict) and value.keys() == {self._form.key}
            try:
                valid.append((self._check_arguments if is_wrapped else self._checker.check)(value))
            except Invalid as fault:
                invalid.append(fault)
        if len(valid) > 1:
            raise Invalid(valid[-1].data, ["$: the message holds several answers; give just one"])
        if invalid and not valid:
            raise invalid[-1]
        return valid[0] if valid else None

    def _spend_retry(self, text: str, ended: Ended | None) -> None:
        if self._retries > 0:
            self._retries -= 1
            return
        stop_reason = ended.stop_reason if ended else None
        if ended and ended.tools_unseen:
            advice = f"It never connected to the tool that takes the answer. {ended.tools_unseen}"
        elif ended and ended.is_out_of_rounds:
            advice = "It used up its rounds of tool calls. Raise max_iterations=, or ask for less."
        else:
            advice = _ADVICE.get(
                stop_reason, "Clarify the prompt or the type, or give a plan more retries=."
            )
        attempts = f"{self._attempts} attempt{'s' if self._attempts > 1 else ''}"
        raise self._no_result(
            f"The agent gave no valid answer in {attempts}. {advice}", stop_reason, text
        )

    def _no_result(self, summary: str, stop_reason: str | None, text: str) -> ResultError:
        rejected = self._record.rejected[-1] if self._record.rejected else None
        faults = (
            "\n- ".join(["\nIts last answer had these problems:", *rejected.problems])
            if rejected
            else ""
        )
        said = f"\nIts last message: {shorten(text)}" if text else ""
        return ResultError(
            summary + faults + said,
            value=rejected.value if rejected else None,
            problems=rejected.problems if rejected else (),
            text=text,
            stop_reason=stop_reason,
        )
