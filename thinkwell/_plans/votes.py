"""`plan.vote()`: asks in separate conversations, until most of the answers agree."""

from typing import TYPE_CHECKING, Any, TypeAlias, cast

from thinkwell._answers.judge import gave_up
from thinkwell._answers.plan_parts import PlanParts, Vote
from thinkwell._errors import DeclinedError, ResultError, UnsupportedError, first_line, shorten
from thinkwell._runtime.threads import Deadline
from thinkwell._schema import Checked
from thinkwell._turns.engine import ConversationScope
from thinkwell._turns.sequence import Parts, TurnSequence
from thinkwell._turns.task import Ballot
from thinkwell._turns.turn import Running
from thinkwell._util.json import Json, dig, to_text
from thinkwell._util.text import bullets
from thinkwell._values.permissions import READING

from .execution import PlanExecution, RunRequest
from .fallback import with_fallback

if TYPE_CHECKING:
    from thinkwell._cache import CachedRun

Outcome: TypeAlias = Checked | ResultError


def check_can_vote(scope: ConversationScope, parts: PlanParts) -> None:
    if scope.persistent:
        problem = "In a session each vote would see the last. Make the plan with agent.think()."
    elif parts.edit:
        problem = "No two edits are alike. For the best of several, map() the plan, and choose."
    elif scope.engine.capabilities.has_files and not scope.engine.policy.kinds <= READING:
        problem = 'Each vote would repeat what the agent does. Pass open() permissions="read".'
    else:
        return
    raise UnsupportedError(f"vote() cannot work here. {problem}")


def _check_varies(request: RunRequest) -> object:
    """Raise if each vote would be the same. Return the temperature, if one is set."""
    agents = request.scope.engine.options
    more = dig(agents, "vendor_options")
    places = dig(more, "options"), more, request.options, agents  # The first one wins.
    temperature = next((it for at in places if (it := dig(at, "temperature")) is not None), None)
    if temperature == 0 or any(dig(at, "seed") is not None for at in places):
        raise UnsupportedError(
            "vote() cannot work at a temperature of 0, or with a seed, where every vote is the "
            "same. Leave that out, or run the plan with temperature=0.8."
        )
    return temperature


class VoteExecution(PlanExecution):
    """Its own task has no turn. Each vote has one, after the last, whose prefix it can reuse."""

    def __init__(self, request: RunRequest, whole: PlanExecution | None = None) -> None:
        engine, options = request.scope.engine, request.options
        if _check_varies(request) is None and (usual := engine.capabilities.vote_temperature):
            request = request._replace(options={**options, "temperature": usual})
        super().__init__(request, whole)

    def begin(self, deadline: Deadline | None = None) -> Running | None:
        assert self._parts.vote
        with self.task.failing():
            self._scope.engine.track(self.task)
            return TurnSequence(self.task, self._cast_votes(self._parts.vote), deadline).begin()
        return None

    def _cast_votes(self, vote: Vote) -> Parts:
        observers, poll, hits = self.task.observers, Poll(vote), 0
        while poll.is_open():
            one = with_fallback(OneVote, self._request._replace(vote=len(poll.outcomes)), self)
            yield one.task, one.begin
            if not isinstance(outcome := one.task.outcome.value, Checked | ResultError):
                raise outcome
            poll.add(outcome)
            hits += one.task.observers.is_cached
            observers.note(_ballot(outcome, one.task.observers.is_cached))
        observers.is_cached, observers.agreement = hits == len(poll.outcomes), poll.agreement()
        return poll.winner()


class OneVote(PlanExecution):
    """The cache also keeps one that gave up. Asked again at each run, it would guess in the end."""

    def __init__(self, request: RunRequest, whole: PlanExecution | None = None) -> None:
        _check_varies(request)  # It may be for a fallback.
        super().__init__(request, whole)

    def _more_of_key(self) -> Json:
        return {"vote": self._request.vote}

    @staticmethod
    def _keep(cached: "CachedRun", outcome: object) -> None:
        if isinstance(outcome, DeclinedError):
            cached.keep(Checked({"gave_up": outcome.reason}, None))
        elif isinstance(outcome, Checked):
            cached.keep(Checked({"value": outcome.data}, None))

    def _check_stored(self, stored: Any) -> Checked:
        if (reason := dig(stored, "gave_up")) is None:
            return super()._check_stored(dig(stored, "value"))
        self.task.observers.is_cached = True
        raise gave_up(reason)


class Poll:
    """Groups the votes that agree. One that gave no valid answer counts, and agrees with none."""

    def __init__(self, vote: Vote) -> None:
        self.outcomes: list[Outcome] = []
        self._size, self._key = vote
        self._declined: list[Outcome] = []
        self._groups: list[tuple[object, list[Outcome]]] = []

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        if isinstance(outcome, DeclinedError):
            self._declined.append(outcome)
        elif isinstance(outcome, Checked):
            self._group_for(outcome).append(outcome)

    def is_open(self) -> bool:
        """Whether there is no majority yet, and there can still be one."""
        lead = len(self._leading())
        return lead <= self._size / 2 < lead + self._size - len(self.outcomes)

    def agreement(self) -> float:
        return len(self._leading()) / len(self.outcomes)

    def winner(self) -> Checked:
        if len(leading := self._leading()) <= self._size / 2:
            raise self._no_majority()
        if isinstance(first := leading[0], ResultError):
            raise first
        return first

    def _group_for(self, answer: Checked) -> list[Outcome]:
        mark = self._key(answer.value) if self._key else answer.value
        for other, group in self._groups:
            # Instances of a class that has no `__eq__` agree by their JSON.
            if mark == other or (not self._key and answer.data == cast(Checked, group[0]).data):
                return group
        self._groups.append((mark, []))
        return self._groups[-1][1]

    def _leading(self) -> list[Outcome]:
        return max([self._declined, *(group for _, group in self._groups)], key=len)

    def _no_majority(self) -> ResultError:
        if not self._leading() and isinstance(last := self.outcomes[-1], ResultError):
            return last  # None was valid, and this says why.
        ballots = [_ballot(each, False) for each in self.outcomes]
        lines = [shorten(each.error or to_text(each.value)) for each in ballots]
        summary = bullets(f"No answer can get more than half of {self._size} votes:", lines)
        advice = "Have a person look at it. If only some fields must agree, pass vote() a key=."
        return ResultError(
            f"{summary}\n{advice}",
            value=[each.value for each in ballots if not each.error],
            problems=[each.error for each in ballots if each.error],
        )


def _ballot(outcome: Outcome, is_cached: bool) -> Ballot:
    if isinstance(outcome, Checked):
        return Ballot(outcome.data, None, is_cached)
    return Ballot(None, first_line(outcome), is_cached)
