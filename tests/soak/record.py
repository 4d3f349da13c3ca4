"""All that a pool's clients sent and heard. It is the checker's evidence."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple


class Reply(NamedTuple):
    """From the HTTP API."""

    status: int
    body: dict


@dataclass(eq=False)
class SentMessage:
    ref: str
    subject: str
    body: dict | bytes
    sent_at: float = field(default_factory=time.monotonic)
    gaps: int = 0
    clock_jumps: int = 0
    """Like `gaps`, how many its record had when it was first sent."""
    tries: int = 0
    """How many times it may have been stored."""
    stored: tuple[int, str, int] | None = None
    """The wipes before it, its stream, and its sequence there."""
    is_under_way: bool = False
    answer: dict | None = None
    answered_in_s: float | None = None
    reply: Reply | None = None


@dataclass
class Gap:
    """A wipe took the events after `after_seq`. The query's `states` reach up to `until_seq`."""

    after_seq: int
    until_seq: int | None = None
    states: list[dict] = field(default_factory=list)


class Streamed:
    """The events that came over HTTP."""

    def __init__(self):
        self.events: dict[int, dict] = {}
        self.spans: list[list[int]] = []
        """The `seq`s between which none may be missing. A new span follows each reply 410."""

    def start_after(self, seq):
        self.spans.append([seq, seq])

    def hear(self, event):
        self.events[event["seq"]] = event
        self.spans[-1][1] = max(self.spans[-1][1], event["seq"])


class Record:
    """Of one pool."""

    def __init__(self, name):
        self.name = name
        self.sent_messages: dict[str, SentMessage] = {}
        self.unanswered: dict[str, SentMessage] = {}
        self.events: dict[int, dict] = {}
        self.streamed = Streamed()
        self.states: dict[str, dict] = {}
        self.available: dict[str, dict] = {}
        self.gaps: list[Gap] = []
        self.clock_jumps: list[int] = []
        """The `last_seq` at each."""
        self.clashes: list[tuple[dict, dict]] = []
        """Different events with one `seq`."""
        self.listeners = []
        """Each is called with every event about a workload, and every state from a catch-up."""
        self.sent_count = 0
        self.heard = Counter()
        """The events, by type."""
        self.last_seq = 0
        self.forgotten_seq = 0
        self._to_forget = 0, 0.0

    @property
    def is_caught_up(self):
        return all(gap.until_seq is not None for gap in self.gaps)

    def add(self, sent, *, needs_answer):
        sent.gaps, sent.clock_jumps = len(self.gaps), len(self.clock_jumps)
        self.sent_messages[sent.ref] = sent
        self.sent_count += 1
        if needs_answer:
            self.unanswered[sent.ref] = sent

    def hear(self, event):
        if event["seq"] <= self.forgotten_seq:
            return
        if (first := self.events.setdefault(event["seq"], event)) is not event:
            if first != event:
                self.clashes.append((first, event))
            return
        self.heard[event["type"]] += 1
        self.last_seq = max(self.last_seq, event["seq"])
        if event["type"].startswith("workload."):
            self.learn(event)
        elif event["type"] == "capacity.updated":
            self.available[event["target"]] = event["available"]
        self.take_answer(event.get("ref"), event)

    def take_answer(self, ref, answer):
        if sent := self.unanswered.pop(ref, None):
            sent.answer, sent.answered_in_s = answer, time.monotonic() - sent.sent_at

    def learn(self, state):
        if state["seq"] >= self.states.get(state["workload"], state)["seq"]:
            self.states[state["workload"]] = state
        for listener in self.listeners:
            listener(state)

    def forget(self):
        """Drop what is from before the last call. Call it at rest, once that has been judged."""
        seq, sent_at = self._to_forget
        self.forgotten_seq, self._to_forget = seq, (self.last_seq, time.monotonic())
        for holder in (self, self.streamed):
            holder.events = {at: event for at, event in holder.events.items() if at > seq}
        self.sent_messages = {
            ref: sent
            for ref, sent in self.sent_messages.items()
            if sent.sent_at > sent_at or ref in self.unanswered
        }
        for gap in self.gaps:
            gap.states = [state for state in gap.states if state["seq"] > seq]
