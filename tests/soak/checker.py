"""Judges a pool by what its clients sent and heard. It shares no code with Billet.

`Audit` replays the history, and `unrest` says what keeps a pool from being at rest. Both give
violations as (the promise that is broken, the evidence). The arithmetic is in `checks/`.
"""

import copy
import itertools
from collections import Counter
from datetime import datetime
from functools import partial
from operator import itemgetter

from tests.soak.checks import (
    attempts,
    bookkeeping,
    devices,
    evictions,
    gangs,
    history,
    nodes,
    probes,
    promises,
    queues,
    replies,
    rest,
    room,
)
from tests.soak.checks.answers import Answers
from tests.soak.checks.books import Books
from tests.soak.checks.step import Step

_JUDGES = (attempts, room, devices, nodes, queues, gangs, probes, evictions)


class Audit:
    """Each call of `advance` replays the transactions that have come since the last.

    With no world it judges only the order of the answers.
    """

    def __init__(self, record, world=None):
        self.violations = []
        self.checked = Counter()
        self._record = record
        self._books = Books(world.orders, world.probed) if world else Books({})
        self._answers = Answers(self.checked)
        self._history = history.History(self._books)
        self._asks_history = bool(world and world.load.has("history"))
        self._seq = 0
        self._time = None
        self._gaps_entered = 0
        self._jumps_passed = 0
        self._observed_at = {}

    def advance(self):
        """The last transaction is left for the next call, since more of its events may come."""
        record = self._record
        self.violations += [(promises.REUSED_SEQ, f"{a} and {b}") for a, b in record.clashes]
        record.clashes.clear()
        events = {state["seq"]: state for gap in record.gaps for state in gap.states}
        events |= {seq: events.get(seq, {}) | event for seq, event in record.events.items()}
        new = [events[seq] for seq in sorted(events) if seq > self._seq]
        transactions = [list(group) for _, group in itertools.groupby(new, itemgetter("time"))]
        for transaction in transactions[:-1]:
            self._replay(transaction)

    async def judge_history(self, client):
        """For the time since the last call. Raises `NoReply`, and can then be called again."""
        self._history.end_period()
        periods, ask = self._history.periods, partial(client.query, self._record.name)
        while periods:
            if self._asks_history:
                self.violations += await history.judge(periods[-1], ask, self.checked)
            periods.pop()

    def _replay(self, events):
        self._seq = events[-1]["seq"]
        is_blind = self._is_in_gap(events)
        if is_blind:
            self._history.end_period()
        else:
            self._follow_clock(events)
        for at, event in enumerate(events):
            self._take(event, events[at + 1 :], is_blind)
        if is_blind:
            bookkeeping.forget_what_a_wipe_hides(self._books)
        else:
            self._history.end_transaction(self._time)

    def _is_in_gap(self, events):
        """Whether events of this transaction, or just before it, may have been wiped unread."""
        first, last = events[0]["seq"], events[-1]["seq"]
        entered = [gap for gap in self._record.gaps if gap.after_seq <= last]
        is_entering, self._gaps_entered = len(entered) > self._gaps_entered, len(entered)
        if is_entering:
            self._books.reports.clear()
        return is_entering or any(g.until_seq is None or first <= g.until_seq for g in entered)

    def _follow_clock(self, events):
        """After a jump, Billet may rewrite its stored times until it answers a later message."""
        time = datetime.fromisoformat(events[0]["time"])
        jumps = sum(seq < self._seq for seq in self._record.clock_jumps)
        if jumps > self._jumps_passed or (self._time and time < self._time):
            self._observed_at.clear()
            self._history.forget()
            bookkeeping.forget_times(self._books)
        self._time = time
        for sent in filter(None, map(self._message_of, events)):
            self._jumps_passed = max(self._jumps_passed, sent.clock_jumps)

    def _message_of(self, event):
        return self._record.sent_messages.get(event.get("ref"))

    def _take(self, event, later, is_blind):
        sent, kind, message = self._message_of(event), event["type"], {}
        entry = self._books.entries.get(event.get("workload"))
        if sent:
            self._note(event, self._answers.judge(sent))
            self.checked["HTTP replies"] += bool(sent.reply)
            if self._books.entries and kind != "input.rejected":
                bookkeeping.take_message(self._books, message := sent.body)
        self.checked["HTTP events"] += event["seq"] in self._record.streamed.events
        if kind == "capacity.updated" and self._books.entries:
            self._note(event, self._take_report(sent, event, is_blind))
        elif kind == "probe.cancelled" and entry:
            entry.probes.pop(event["candidate"], None)
        elif kind.startswith("workload.") and entry:
            if not is_blind:
                step = Step(self._books, entry, event, message, later, self.checked)
                self._note(event, *(judge.judge(step) for judge in _JUDGES))
            before = copy.copy(entry)
            bookkeeping.take_event(entry, event)
            self._history.take_event(before, entry, self._time)

    def _note(self, event, *findings):
        for promise, why in itertools.chain(*findings):
            self.violations.append((promise, f"{why}: {event}"))

    def _take_report(self, sent, event, is_blind):
        target = event["target"]
        # One that was sent before a wipe may have been replaced by a report whose event is lost.
        if not sent or sent.gaps < self._gaps_entered:
            self._books.reports.pop(target, None)
            return
        observed_at = datetime.fromisoformat(sent.body["observed_at"])
        if observed_at < (last := self._observed_at.get(target, observed_at)):
            yield promises.OLD_REPORT, f"it is of {observed_at}, and the last of {last}"
        self._observed_at[target] = observed_at
        bookkeeping.take_report(self._books, target, sent.body)
        if not is_blind:
            self.checked["reports"] += 1
            yield from room.judge_figures(self._books, event)


def unheard(record, stored):
    """What its clients have yet to hear of a pool, given the states that the query has."""
    for sent in itertools.islice(record.unanswered.values(), 5):
        yield promises.UNANSWERED, f"{len(record.unanswered)} are not, such as {str(sent)[:400]}"
    if not record.is_caught_up:
        yield promises.DISAGREEMENT, "the client has not caught up since the wipe"
    for workload in sorted(stored.keys() | record.states.keys()):
        heard, told = (_gist(states.get(workload)) for states in (record.states, stored))
        if heard != told:
            why = f"{workload} is {heard} by the events, and {told} by the query"
            yield promises.DISAGREEMENT, why


async def unrest(world, stored):
    """What is not as it must be at rest. Raises `NoReply`."""
    found = list(rest.judge(world, stored))
    if world.load.features:
        views = [await world.client.query(world.name, name) for name in rest.VIEWS]
        found += rest.judge_views(world, *views)
    if world.load.has("http"):
        found += [*replies.judge_replies(world.record), *replies.judge_stream(world.record)]
    return found


def _gist(state):
    return state and tuple(state[field] for field in ("seq", "phase", "attempt", "target"))
