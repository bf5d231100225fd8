"""One prompt to an ACP agent: the blocks that it is sent as, and all that comes back for it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from urllib.parse import quote

from thinkwell._backends.seam import (
    TURN_OVER,
    Ended,
    Inbox,
    NewMessage,
    PermissionCall,
    Prompt,
    ToolCall,
    Workplace,
)
from thinkwell._backends.unsupported import refuse_detail, takes_no_image
from thinkwell._errors import ThinkwellError, UnsupportedError, shorten
from thinkwell._runtime.threads import Promise
from thinkwell._util.json import Json, dig, to_text
from thinkwell._values.events import Message, PlanEntry, PlanUpdate, Thought
from thinkwell._values.items import PDF, ContentPart, Image, Item, MessageItem, Pdf, Text
from thinkwell._values.permissions import Denial, Objection
from thinkwell._values.usage import Usage, tokens, total

from ..client import Client, model_failure, option_id
from ..rpc import Failure, Gone, RpcReply
from ..tool_matching import Listed
from .tool_calls import ToolActivity, permission_request
from .tool_output import text_of
from .usage import UsageTally

CHUNKS: dict[str, type[Message] | type[Thought]] = {
    "agent_message_chunk": Message,
    "agent_thought_chunk": Thought,
}
#: Agents would run a text that starts so as a command, of their own or of the shell.
_COMMAND = re.compile(r"[\s\ufeff]*[/$!]")
_ONLY_ALWAYS = Objection(
    "the agent offered no way to allow it just once", "Allow it in the agent's own settings."
)


class Exchange:
    """Posts what the agent sends to the inbox, until the agent responds or we withdraw.

    An agent that reports in a way of its own has a subclass.
    """

    def __init__(
        self,
        client: Client,
        post: Inbox,
        listed: Listed,
        workplace: Workplace,
        tally: UsageTally,
        prompt: Prompt,
    ) -> None:
        self.is_watched = prompt.streams or prompt.is_watched
        self._tally = tally
        self.post = post
        self.response: Promise[RpcReply] = Promise()
        self.is_open = True
        self.interrupted = False
        self.activity = ToolActivity(
            client.launch.profile, client.launch.policy, listed, workplace, post
        )
        self.client = client
        self._profile = client.launch.profile
        self._unanswered: set[ToolCall | PermissionCall] = set()
        self._message_id: object = None
        self.denial_was_last = False
        #: The last chunk of a message, unless other output has followed it.
        self.last_text = ""
        self._workplace = workplace
        #: The paths of allowed edits, which the agent may yet ask the client to write.
        self._allowed_writes: set[str] = set()

    def withdraw(self) -> None:
        self.is_open = False
        for call in self._unanswered.copy():
            if isinstance(call, ToolCall):
                call.reply.resolve(TURN_OVER)
            else:
                call.reply.resolve(False)

    def ask(self, call: ToolCall | PermissionCall) -> None:
        self._unanswered.add(call)
        call.reply.then(lambda _: self._unanswered.discard(call))
        if self.is_open:
            self.post(call)
        else:
            self.withdraw()

    def on_update(self, update: Json) -> None:
        kind = update["sessionUpdate"]
        if chunk := CHUNKS.get(kind):
            text = text_of(update["content"])
            self.last_text = text if chunk is Message else ""
            self.denial_was_last = False
            if (id := update.get("messageId")) != self._message_id and id and chunk is Message:
                self._message_id = id
                self.post(NewMessage())
            self.post(chunk(text))
        elif kind in ("tool_call", "tool_call_update"):
            self.last_text = ""
            self.activity.on_update(update)
        elif kind == "plan":
            self.post(_plan_event(update))

    def on_usage(self, update: Json) -> None:
        if self._tally.is_itemised:
            return
        size = total(update.get("used"))
        if dig(update, "cost", "currency") == "USD":
            so_far = total(update["cost"]["amount"])
            # A cancelled turn's zero is no report.
            if so_far or (so_far == 0 and not self.interrupted):
                self.post(self._tally.cost_added(so_far))
        elif size and self._profile.sizes_per_request != 0 and not self.response.done:
            self.post(self._tally.estimate(size))

    def on_permission(self, params: Json, answer: Callable[[bool | None], None]) -> None:
        request = self.activity.on_permission(params)
        if request is None:
            return answer(True)

        def decide(allowed: bool) -> None:
            if allowed and option_id(params, allowed) is None:
                self.post(Denial(request, _ONLY_ALWAYS))
            self.denial_was_last = not allowed
            if allowed and request.kind == "edit":
                self._allowed_writes.update(request.paths)
            answer(allowed if self.is_open else None)

        question = PermissionCall(request)
        question.reply.then(decide)
        return self.ask(question)

    def on_write(self, params: Json, answer: Callable[[bool], None]) -> None:
        """The agent wants the client to write a file, and may not have asked about that."""
        given = {"path": params.get("path"), "content": params.get("content")}
        call = {"title": f"Write {given['path']}", "kind": "edit", "rawInput": given}
        request = permission_request(call, self._workplace)
        self.activity.note_question_about_edits()
        if self.is_open and request.paths and self._allowed_writes.issuperset(request.paths):
            self._allowed_writes.difference_update(request.paths)
            answer(True)
        else:
            question = PermissionCall(request)
            question.reply.then(answer)
            self.ask(question)

    def on_response(self, reply: RpcReply, *, tools_seen: bool) -> None:
        self.withdraw()
        self.activity.on_response()
        usage = dig(reply, "usage")
        # A cancelled turn may report zeros, which is no report.
        has_report = isinstance(usage, dict) and any(usage.values()) and not self._tally.is_itemised
        report = self.read_usage(usage) if has_report else None
        if used := self._tally.end_turn(report, 1 + self.activity.started):
            self.post(used)
        if not isinstance(reply, dict):
            return self.post(self.error(reply))
        if (failure := self.failure(reply.get("stopReason"))) is not None:
            detail = shorten(self.client.process.redact(failure.strip()), 2000)
            return self.post(model_failure(f"The agent's model failed: {detail}", detail))
        stop_reason = str(dig(reply, "stopReason"))
        if self.denial_was_last and stop_reason != "max_tokens":
            stop_reason = "denied"
        unseen = None if tools_seen else self._profile.why_tools_unseen
        return self.post(Ended(stop_reason, unseen, cause=self._cause(reply)))

    def read_usage(self, reported: Json) -> Usage:
        cached = reported.get("cachedReadTokens")
        read = total(reported.get("inputTokens"), cached, reported.get("cachedWriteTokens"))
        written = total(reported.get("outputTokens"))
        whole = total(reported.get("totalTokens"))
        if None not in (read, written, whole):
            # The total shows whether the input already has the cache, and the output the thoughts.
            read = min(read, max(whole - written, total(reported.get("inputTokens")) or 0))
            written = max(written, whole - read)
        writes = total(reported.get("cachedWriteTokens")) or None
        return replace(tokens(read, cached, written), cache_write_tokens=writes)

    def error(self, reply: Failure | Gone) -> ThinkwellError:
        return self.client.error(reply, "answer")

    def failure(self, stop_reason: object) -> str | None:
        """What went wrong, if the agent ended the turn as usual although its model had failed."""
        return None

    def _cause(self, reply: Json) -> str | None:
        """An agent may stop for a reason of its own, such as a quota, and give that in `_meta`."""
        if reply.get("stopReason") == "end_turn" or not reply.get("_meta"):
            return None
        said = shorten(self.client.process.redact(to_text(reply["_meta"])), 2000)
        return f"The agent added this, which may be the cause: {said}"


def _plan_event(update: Json) -> PlanUpdate:
    return PlanUpdate(
        tuple(
            PlanEntry(*(str(entry.get(key, "")) for key in ("content", "status", "priority")))
            for entry in update["entries"]
        )
    )


class ItemisedExchange(Exchange):
    """For an agent that gives the usage of each model request, in the `_meta` of an update."""

    def on_update(self, update: Json) -> None:
        is_counted = update["sessionUpdate"] in CHUNKS and self._count_request(update)
        if not is_counted or text_of(update["content"]):
            super().on_update(update)

    def on_usage(self, update: Json) -> None:
        self._count_request(update)
        super().on_usage(update)

    def _count_request(self, update: Json) -> bool:
        if isinstance(usage := dig(update, "_meta", "usage"), dict):
            self._tally.is_itemised = True
            self.post(replace(self.read_usage(usage), cost=total(usage.get("cost"))))
        return isinstance(usage, dict)


def content_blocks(
    items: Sequence[Item],
    instructions: str | None,
    takes_images: bool,
    plain_pieces: Callable[[str], list[str]],
    pdf_block: Callable[[Pdf], Json],
) -> list[Json]:
    parts: list[ContentPart] = []
    for item in items:
        if not isinstance(item, MessageItem) or item.role != "user":
            raise UnsupportedError(
                "A coding agent takes only the user's messages. To go on from an earlier reply, "
                "use run() or a session."
            )
        parts += [Text("\n\n"), *item.content] if parts else item.content
    if instructions:
        preface = f"Follow these instructions throughout:\n{instructions}\n\n"
        first = parts[0]
        parts[:1] = (
            [Text(preface + first.text)] if isinstance(first, Text) else [Text(preface), first]
        )
    blocks: list[Json] = []
    for part in parts:
        if isinstance(part, Text):
            text = f"The request:\n{part.text}" if _COMMAND.match(part.text) else part.text
            blocks += map(text_block, plain_pieces(text))
        elif isinstance(part, Pdf):
            blocks.append(pdf_block(part))
        elif not takes_images:
            raise takes_no_image("This agent")
        else:
            blocks.append(image_block(part))
    return blocks


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def embedded_pdf(pdf: Pdf) -> Json:
    resource = {"uri": f"attachment:///{quote(pdf.name)}", "mimeType": PDF, "blob": pdf.data}
    return {"type": "resource", "resource": resource}


def image_block(part: Image) -> Json:
    if not (inline := part.inline()):
        raise UnsupportedError("A coding agent cannot fetch an image. Send it as a data: URL.")
    refuse_detail("A coding agent", part)
    return {"type": "image", "mimeType": inline[0], "data": inline[1]}
