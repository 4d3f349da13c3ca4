"""Judges a pool by what its clients sent and heard. It shares no code with Billet.

`Audit` replays the history, and `unrest` says what keeps a pool from being at rest. Both give
violations as (the promise that is broken, the evidence).
"""

import itertools
from collections import Counter
from datetime import datetime

from tests.soak.world import RESOURCES
from tests.support.wire import amount

LOST_REQUEST = "no answered request is lost"
OVERBOOKED = "no decision overbooks"
TWO_TARGETS = "an attempt has one target"
LEAKED = "no reservation leaks or goes missing"
LEFT_WAITING = "nothing waits that would fit"
DISAGREEMENT = "events agree with the query"
UNANSWERED = "every stored message is answered"
OUT_OF_ORDER = "messages are applied once, in order"
REUSED_SEQ = "a seq is used once"
OLD_REPORT = "an older report never replaces a newer one"
ADRIFT = "Billet knows where each workload runs"

_PRESENT = ("placed", "running", "evicting")


class Audit:
    """Each call of `advance` replays the events that have come since the last."""

    def __init__(self, record, size_of=None):
        self.violations = []
        self.checked = Counter()
        self._record = record
        self._size_of = size_of
        self._seq = 0
        self._gaps_entered = 0
        self._states = {}
        self._reports = {}
        self._attempts = {}
        self._answered = set()
        self._last_stored = {}

    def advance(self):
        record = self._record
        self.violations += [(REUSED_SEQ, f"{a} and {b}") for a, b in record.clashes]
        record.clashes.clear()
        events = {state["seq"]: state for gap in record.gaps for state in gap.states}
        events |= record.events
        for seq in sorted(seq for seq in events if seq > self._seq):
            self._seq, event = seq, events[seq]
            is_blind = self._is_in_gap(event)
            if sent := record.sent_messages.get(event.get("ref")):
                self._check_order(sent, event)
            if event["type"] == "capacity.updated" and sent:
                self._take_report(sent.body, event, is_blind)
            elif event["type"].startswith("workload."):
                if event["type"] == "workload.placed":
                    self._check_placement(event, is_blind)
                self._take_state(event, is_blind)

    def _is_in_gap(self, event):
        """Whether events just before this one may have been wiped unread."""
        entered = [gap for gap in self._record.gaps if gap.after_seq < event["seq"]]
        if len(entered) > self._gaps_entered:
            self._gaps_entered = len(entered)
            self._reports.clear()
        time = datetime.fromisoformat(event["time"])
        return any(not gap.until or time <= gap.until for gap in entered)

    def _check_order(self, sent, event):
        if sent.tries > 1 or not sent.stored or ".report." in sent.subject:
            return
        self.checked["answers"] += 1
        wipes, stream, sequence = sent.stored
        if sent.ref in self._answered:
            self.violations.append((OUT_OF_ORDER, f"sent once, and answered again by {event}"))
        elif sequence < self._last_stored.get((wipes, stream), 0):
            self.violations.append((OUT_OF_ORDER, f"{sent} was overtaken"))
        self._answered.add(sent.ref)
        self._last_stored[wipes, stream] = sequence

    def _take_state(self, event, is_blind):
        """A nominee keeps its `turn` when a repeated request is answered with its phase again."""
        before = self._states.get(event["workload"], {})
        is_same = all(before.get(field) == event[field] for field in ("phase", "target"))
        turn = None if is_blind else before["turn"] if is_same else event["seq"]
        self._states[event["workload"]] = event | {"turn": turn}

    def _take_report(self, report, event, is_blind):
        target = event["target"]
        times = (each["observed_at"] for each in (report, self._reports.get(target, report)))
        new, old = map(datetime.fromisoformat, times)
        if new < old:
            self.violations.append((OLD_REPORT, f"{event} is of {new}, and the last of {old}"))
        self._reports[target] = report
        if is_blind:
            return
        self.checked["reports"] += 1
        for resource in RESOURCES:
            most = self._available(target, resource, self._states)
            # Billet knows the size of a released workload only on the target that it is leaving.
            least = most - self._starting(report, resource, are_released=True)
            if not least <= amount(event["available"][resource]) <= most:
                self.violations.append((LEAKED, f"{resource} should be {most} in {event}"))

    def _check_placement(self, event, is_blind):
        workload, target, attempt = event["workload"], event["target"], event["attempt"]
        before = self._states.get(workload, {"attempt": 0, "phase": None})
        is_repeat = attempt in self._attempts
        if self._attempts.setdefault(attempt, (workload, target)) != (workload, target):
            self.violations.append((TWO_TARGETS, f"{self._attempts[attempt]}, and then {event}"))
        elif not is_repeat and not is_blind and (attempt <= before["attempt"]):
            self.violations.append((TWO_TARGETS, f"{before}, and then {event}"))
        elif not is_repeat and not is_blind and before["phase"] in _PRESENT:
            self.violations.append((TWO_TARGETS, f"never stopped: {before}, and then {event}"))
        if is_repeat or is_blind or target not in self._reports:
            return
        self.checked["placements"] += 1
        others = {w: state for w, state in self._states.items() if w != workload}
        if before["phase"] == "nominated" and before["target"] == target:
            others = {
                w: state
                for w, state in others.items()
                if state["phase"] != "nominated" or _is_earlier(state["turn"], before["turn"])
            }
        for resource, size in self._size_of(workload).items():
            if (available := self._available(target, resource, others)) < size:
                self.violations.append((OVERBOOKED, f"{available} {resource} free for {event}"))

    def _available(self, target, resource, states):
        report = self._reports[target]
        listed = {*report["ready"], *report["not_ready"]}
        reserved = sum(
            self._size_of(workload)[resource]
            for workload, state in states.items()
            if state["target"] == target
            and (
                state["phase"] == "nominated"
                or (state["phase"] in _PRESENT and workload not in listed)
            )
        )
        starting = self._starting(report, resource, are_released=False)
        return report["capacity"][resource] - report["requested"][resource] - starting - reserved

    def _starting(self, report, resource, *, are_released):
        return sum(
            self._size_of(workload)[resource] - counted.get(resource, 0)
            for workload, counted in report["counted"].items()
            if (self._states.get(workload, {}).get("phase") == "released") == are_released
        )


def unheard(record, stored):
    """What its clients have yet to hear of a pool, given the states that the query has."""
    for sent in itertools.islice(record.unanswered.values(), 5):
        yield UNANSWERED, f"{len(record.unanswered)} are not, such as {str(sent)[:400]}"
    if not all(gap.until for gap in record.gaps):
        yield DISAGREEMENT, "the client has not caught up since the wipe"
    for workload in sorted(stored.keys() | record.states.keys()):
        heard, told = (_gist(states.get(workload)) for states in (record.states, stored))
        if heard != told:
            yield DISAGREEMENT, f"{workload} is {heard} by the events, and {told} by the query"


def unrest(world, stored):
    """What is not as it must be once every fault has healed and nobody asks for anything new."""
    free = {target: world.free_on(target) for target in world.capacity}
    for target, amounts in free.items():
        told = {r: amount(q) for r, q in world.record.available.get(target, {}).items()}
        if told != amounts:
            yield LEAKED, f"{target} has {amounts} free, and Billet says {told}"
    for workload, order in world.orders.items():
        state, guest = stored.get(workload), world.guests.get(workload)
        phase = state["phase"] if state else "released"
        if order.sent_messages and not order.sent_messages[-1].answer:
            continue
        if order.is_wanted == (phase == "released"):
            yield (
                LOST_REQUEST,
                f"{order.sent_messages[-1].answer} was the answer, but it is {state}",
            )
        elif phase == "waiting" and not guest:
            size = world.size_of(workload)
            if fits := [t for t in free if all(free[t][r] >= size[r] for r in RESOURCES)]:
                yield LEFT_WAITING, f"{state} fits {fits}"
        elif (phase, guest and guest.target) not in (
            ("released", None),
            ("running", state and state["target"]),
        ):
            yield ADRIFT, f"{state}, but really {guest}"


def _is_earlier(turn, other):
    """A turn that was taken around a wipe is not known."""
    return bool(turn and other and turn < other)


def _gist(state):
    return state and tuple(state[field] for field in ("seq", "phase", "attempt", "target"))
