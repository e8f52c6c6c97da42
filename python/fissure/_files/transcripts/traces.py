"""Spans, in any order and from any source, as the conversations that their traces hold.

The user's words are those of the outermost span that has any, and so is the answer. What a span
says under a tool, a guardrail or a second agent is the app talking to itself. Tool calls count
wherever they were made, and one that both a model's answer and a tool's span show is one call.
Where no span stands above the others, each separate chat in a trace is a conversation.
A tracer starts a new trace at each turn, so what came before it is in others of its session.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import inf
from typing import NamedTuple

from fissure._files.transcripts.parts import decoded, is_same_call
from fissure._files.transcripts.spans import Span, read
from fissure._files.transcripts.turns import Transcript, Turn
from fissure._types.cases import Reply, ToolCall

# Some apps give every request the same session.
_REMEMBERED = 50


def transcripts_in(spans: Iterable[Span]) -> Iterator[tuple[Span, Transcript | None]]:
    """Each conversation, with the first span of its trace. A trace of other work has None."""
    for trace in _traces(list(_joined(spans))):
        first, transcripts = trace[0], list(_Trace(trace).transcripts())
        for transcript in transcripts:
            transcript.id = first.trace or first.id
            transcript.session = next((span.session for span in trace if span.session), None)
            transcript.start = min((span.start for span in trace if span.start), default=None)
            yield first, transcript
        if not transcripts:
            yield first, None


def calls_in(spans: list[Span]) -> Reply:
    """What the spans of one request show of the app's work, less any turns that it was sent."""
    trace, said = _Trace(list(_joined(spans))), Transcript()
    trace.add_calls(said, trace.spans, 0)
    # A result may show only in what a model was sent next.
    replies = [said.reply(), *(each.reply() for each in trace.transcripts())]
    calls = [r.tool_calls for r in replies if len(r.tool_calls) == len(replies[0].tool_calls)][-1]
    return replace(replies[0], tool_calls=calls)


def _joined(spans: Iterable[Span]) -> Iterator[Span]:
    """Messages that came as log records become one span, at the answer that closes them."""
    heard: dict[object, list[Span]] = {}
    for span in spans:
        if span.message is None:
            yield span
        elif span.closes:
            before = heard.pop((span.trace, span.parent), [])
            read(span, [[each.message for each in before]], [[span.message]], {})
            yield span
        else:
            heard.setdefault((span.trace, span.parent), []).append(span)
    for before in heard.values():
        read(before[0], [[each.message for each in before]], [], {})
        yield before[0]


def _traces(spans: list[Span]) -> Iterable[list[Span]]:
    """A span with no trace is in its parent's. A tool's with neither is in the last span's."""
    by_id = {span.id: span for span in spans if span.id}
    named = {span.trace for span in spans}
    traces: dict[object, dict[object, Span]] = {}
    last = next((span for span in spans if span.kind != "tool"), None)
    for span in spans:
        top = [span, *_above(span, by_id)][-1] if span.trace is None else span
        if span.kind != "tool":
            last = top
        elif last and not (top.trace or top.parent or last.trace):
            top = last
        key = top.trace or top.parent or (top.id if top.id and top.id in named else top)
        # An exporter that tries again sends a span twice.
        traces.setdefault(key, {})[(span.id, span.kind, span.start) if span.id else span] = span
    return ([*trace.values()] for trace in traces.values())


def _above(span: Span, by_id: dict[str, Span]) -> list[Span]:
    """Its parent first."""
    found = {span: None}
    while (parent := by_id.get(span.parent or "")) and parent not in found:
        found[span := parent] = None
    return [*found][1:]


def _adopt_orphans(spans: list[Span], by_id: dict[str, Span]) -> None:
    """A Langfuse trace is the parent of its observations, and an export may leave spans out."""
    roots = [span for span in spans if span.id and not span.parent]
    traces = {span.trace for span in spans}
    whole = next((root for root in roots if root.id in traces), None)
    if (root := whole or (roots[0] if len(roots) == 1 else None)) is None:
        return
    for span in spans:
        if span is not root and (whole or span.parent) and span.parent not in by_id:
            span.parent = root.id


class _Trace:
    def __init__(self, spans: list[Span]) -> None:
        by_id = {span.id: span for span in spans if span.id}
        _adopt_orphans(spans, by_id)
        if all(span.start is not None for span in spans if span.parent or span.kind != "step"):
            spans = sorted(spans, key=lambda span: span.start or 0)
        self.spans = spans
        self._place = {span: at for at, span in enumerate(spans)}
        self._above = {span: _above(span, by_id) for span in spans}

    def transcripts(self) -> Iterator[Transcript]:
        chats = self._chats()
        if not chats:
            outer = (span for span in self.spans if not self._is_inner(span))
            if any(s.kind in ("model", "tool") or s.said.turns or s.new.unread for s in outer):
                yield self._wordless()
            return
        owner = {top: at for at, chat in enumerate(chats) for top in chat}
        members: list[list[tuple[Span, Span]]] = [[] for _ in chats]
        latest = chats[0][0]
        for span in self.spans:
            latest = span if span in owner else latest
            top = next((each for each in self._above[span] if each in owner), latest)
            members[owner[top]].append((span, top))
        *others, last = map(self._transcript, chats, members)
        # A span above may show an answer and no question. The user may have seen that too.
        for turn in (span.new.answer for span in self._above[chats[-1][-1]]):
            if turn and isinstance(decoded(turn.text), str) and turn.text not in last.reply().text:
                last.apps_turn().texts += turn.texts
        yield from (*others, last)

    def _is_inner(self, span: Span) -> bool:
        return any(each.kind in ("tool", "aside") for each in self._above[span])

    def _agents_over(self, span: Span) -> int:
        return max(1, sum(each.kind == "agent" for each in (span, *self._above[span])))

    def _chats(self) -> list[list[Span]]:
        """The outermost spans with a user's words. In one chat, each goes on from the last."""
        worded = [span for span in self.spans if span.said.asked and not self._is_inner(span)]
        known = set(worded)
        chats: list[list[Span]] = []
        for span in (each for each in worded if known.isdisjoint(self._above[each])):
            asked = span.said.asked
            for chat in reversed(chats):
                if asked[: len(so_far := chat[-1].said.asked)] == so_far:
                    chat.append(span)
                    break
            else:
                chats.append([span])
        fewest = min((self._agents_over(chat[0]) for chat in chats), default=0)
        chats = [chat for chat in chats if self._agents_over(chat[0]) == fewest]
        long = [chat for chat in chats if len(chat) > 1]
        return [chat for chat in chats if not any(self._waits_for(c, chat) for c in long)]

    def _waits_for(self, chat: list[Span], other: list[Span]) -> bool:
        """Whether all of `other` took place between two steps of one turn of `chat`."""
        first, last = self._place[other[0]], self._place[other[-1]]
        return any(
            self._place[before] < first <= last < self._place[after]
            and before.said.asked == after.said.asked
            and (before.end or 0) <= (other[0].start or inf)
            and (other[-1].end or 0) <= (after.start or inf)
            for before, after in pairwise(chat)
        )

    def _transcript(self, chat: list[Span], members: list[tuple[Span, Span]]) -> Transcript:
        head = next((span for span in reversed(chat) if span.said.answer), chat[-1])
        own = [s for s, top in members if top is head and not self._is_inner(s)]
        # A model that was sent the user's very words was also sent the turns before them.
        models = [s for s in own if s.kind == "model" and s.said.asked[-1:] == head.said.asked[-1:]]
        source = models[-1] if models and head.kind != "model" else head
        source = source if len(source.said.asked) >= len(head.said.asked) else head
        said = replace(source.said, fields=head.said.fields)
        said.turns = [replace(turn, texts=list(turn.texts)) for turn in said.turns]
        self._add_words(said, head, source, own)
        by_turn: dict[int, list[Span]] = {}
        for span, top in members:
            by_turn.setdefault(len(head.said.asked) - len(top.said.asked), []).append(span)
        for back, spans in by_turn.items():
            self.add_calls(said, spans, max(back, 0))
        return said

    def _add_words(self, said: Transcript, head: Span, source: Span, own: list[Span]) -> None:
        """Completes the answer that `source` gave, from the other spans of its turn."""
        after = self._place[source] if source.kind == "model" else -1
        later = [span for span in own if span.kind == "model" and self._place[span] > after]
        # A server that keeps the conversation is sent only the results of the tools.
        for span in later if source.kind == "model" else ():
            if span.new.answer and not span.said.asked:
                said.apps_turn().texts += span.new.answer.texts
        # The app may have changed what its model wrote, or put the user's words in a template.
        speakers = [head] if head.kind != "model" else []
        speakers += [] if said.answer and said.answer.text else reversed(later)
        shown = next((turn for span in speakers if (turn := span.new.answer) and turn.text), None)
        if shown and shown.texts[-1:] != said.apps_turn().texts[-1:]:
            # A status or an id in JSON is not all that the user saw.
            is_words = isinstance(decoded(shown.text), str)
            said.apps_turn().texts = [*([] if is_words else said.apps_turn().texts), *shown.texts]

    def _wordless(self) -> Transcript:
        """With the capture of messages off, a trace still shows which tools ran."""
        outer = (span.said for span in self.spans if not self._is_inner(span))
        said = next((each for each in outer if each.given and each.answer), Transcript())
        self.add_calls(said, self.spans, 0)
        return said

    def add_calls(self, said: Transcript, spans: list[Span], back: int) -> None:
        """Adds what `spans` show to the app's turn that lies `back` turns before the last."""
        asked = [at for at, turn in enumerate(said.turns) if turn.role == "user"]
        at = asked[-1 - back] + 1 if asked else 0
        is_there = at < len(said.turns) and said.turns[at].role == "assistant"
        turn = said.turns[at] if is_there else Turn("assistant")
        calls = _Calls(turn.calls)
        has_models = any(span.kind == "model" and span.new.answer for span in spans)
        for span in spans:
            if span.kind in ("model", "tool") or not has_models:
                said.unread = [*said.unread, *span.new.unread]
            said.lists_calls |= span.kind == "model" and span.said.lists_calls
            if span.new.answer and span.kind == "model":
                for call in span.new.answer.calls:
                    calls.asked_for(call, (span, call.step or object()))
            if span.call:
                calls.ran(span.call, span, self._above[span])
        for span in spans:
            for call in span.new.answer.calls if span.new.answer else ():
                calls.echoed(call, (span, call.step or object()))
        turn.calls = calls.in_order()
        if not back:
            said.documents = tuple(each for span in spans for each in span.documents)
        if turn.calls and not is_there:
            said.turns.insert(at, turn)


@dataclass(slots=True, eq=False)
class _Seen:
    """Calls with the same `group` were made together."""

    call: ToolCall
    group: object
    asked: bool = False
    ran: Span | None = None


class _Calls:
    """One turn's calls: those that its messages show, and what spans add to them, in time order."""

    def __init__(self, calls: list[ToolCall]) -> None:
        self._seen = [_Seen(call, call.step or object()) for call in calls]
        self._reached = 0

    def asked_for(self, call: ToolCall, group: object) -> None:
        same = [each for each in self._seen if is_same_call(each.call, call)]
        if seen := next((each for each in same if not each.asked), None):
            seen.group = group
        elif same and call.id:  # two tracers saw one answer
            return
        self._reach(seen or _Seen(call, group)).asked = True

    def ran(self, call: ToolCall, span: Span, outer: list[Span]) -> None:
        """Two tracers may each put a span around one call, so an `outer` one may be its twin."""
        named = [each for each in self._seen if each.call.name == call.name]
        free = [each for each in named if each.ran in outer] or [e for e in named if not e.ran]
        same = (each for each in free if is_same_call(each.call, call))
        # A tracer may record the arguments in another form, or not at all.
        alike = (each for each in free if not (each.call.id and call.id))
        seen = self._reach(next(same, None) or next(alike, None) or _Seen(call, span))
        seen.ran, known = span, seen.call
        seen.call = replace(
            known,
            arguments=call.arguments if known.arguments is None else known.arguments,
            result=known.result if call.result is None else call.result,
            error=call.error or known.error,
        )

    def echoed(self, call: ToolCall, group: object) -> None:
        """Any other span's output may repeat calls, or be all that shows them."""
        if not any(is_same_call(each.call, call) for each in self._seen):
            self._seen.append(_Seen(call, group))

    def _reach(self, seen: _Seen) -> _Seen:
        if seen not in self._seen:
            self._seen.insert(self._reached, seen)
        self._reached = max(self._reached, self._seen.index(seen) + 1)
        return seen

    def in_order(self) -> list[ToolCall]:
        steps: dict[object, int] = {}
        starts = [(each.ran and each.ran.start) or inf for each in self._seen]
        calls = []
        for at, each in enumerate(self._seen):
            end, last = (each.ran and each.ran.end) or 0, at
            while last + 1 < len(starts) and starts[last + 1] < end:
                last += 1
            step = steps.setdefault(each.group, len(steps) + 1)
            calls.append(replace(each.call, step=step, overlaps=last - at))
        return calls


class _Made(NamedTuple):
    """A call, and what the user had last said."""

    call: ToolCall
    asked: str

    def is_shown_by(self, other: _Made) -> bool:
        """A request may repeat earlier turns, and a tracer may have left the arguments out."""
        one, two = self.call, other.call
        arguments = one.arguments, two.arguments
        if one.name != two.name or (None not in arguments and arguments[0] != arguments[1]):
            return False
        return one.id == two.id if one.id and two.id else self.asked == other.asked


def earlier_calls(
    transcripts: Sequence[Transcript], tools: Collection[str]
) -> Iterator[tuple[int, list[ToolCall]]]:
    """For each that calls one of `tools`, its place and their earlier calls that it lacks."""
    sessions: dict[str, list[int]] = {}
    for at, said in enumerate(transcripts):
        if said.session is not None:
            sessions.setdefault(said.session, []).append(at)
    for places in sessions.values():
        if all(transcripts[at].start for at in places):
            places.sort(key=lambda at: transcripts[at].start or 0)
        known: list[_Made] = []
        for at in places:
            own = [each for each in _made_in(transcripts[at]) if each.call.name in tools]
            known = [c for c in known[-_REMEMBERED:] if not any(map(c.is_shown_by, own))]
            if known and own:
                yield at, [each.call for each in known]
            known += own


def _made_in(said: Transcript) -> Iterator[_Made]:
    asked = ""
    for turn in said.turns:
        asked = turn.text if turn.role == "user" else asked
        yield from (_Made(call, asked) for call in turn.calls)
