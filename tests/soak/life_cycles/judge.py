"""Judges Billet by the journal of `program.py`. It gives (the broken promise, the evidence)."""

from collections import Counter
from typing import NamedTuple

from tests.soak.checks.promises import (
    DISAGREEMENT,
    LEFT_WAITING,
    LOST_REQUEST,
    OVERBOOKED,
    TWO_TARGETS,
)
from tests.soak.life_cycles.program import CAPACITY_CPU, TARGETS, cpu_of

UNPROMISED_ERROR = "a client sees only the errors that the docs promise"


class Outage(NamedTuple):
    """When a client may see errors, and which: an exception's name, or the reason of `Rejected`."""

    start: float
    end: float
    errors: tuple[str, ...]


NO_OUTAGE = Outage(0, 0, ())


def history(journal, outage):
    """What went wrong on the way."""
    yield from _overbooked(_of_kind(journal, "event"))
    created = {}
    for entry in journal:
        if entry["kind"] == "created" and entry["workload"] in created:
            yield TWO_TARGETS, f"{created[entry['workload']]}, and then {entry}"
        elif entry["kind"] == "created":
            created[entry["workload"]] = entry
        elif entry["kind"] == "destroyed":
            del created[entry["workload"]]
    for error in _of_kind(journal, "error"):
        if error["type"] not in outage.errors or not outage.start <= error["at"] <= outage.end:
            yield UNPROMISED_ERROR, str(error)


def unrest(journal, stored):
    """What is not as it must be once the program rests, given the states that the query has."""
    heard = {event["seq"] for event in _of_kind(journal, "event")}
    for answer in _of_kind(journal, "answer"):
        if answer["seq"] not in heard:
            yield DISAGREEMENT, f"the events lack {answer}"
    calls = {call["workload"]: call["name"] for call in _of_kind(journal, "call")}
    latest = {entry["workload"]: entry for entry in _of_kind(journal, "created", "destroyed")}
    guests = {workload: entry for workload, entry in latest.items() if entry["kind"] == "created"}
    most_free = CAPACITY_CPU - min(_used_cpu(guests)[target] for target in TARGETS)
    for workload, call in calls.items():
        state = stored.get(workload, {"phase": "released"})
        if guest := guests.get(workload):
            is_kept = (state["phase"], state.get("attempt")) == ("running", guest["attempt"])
            if not is_kept or state["target"] != guest["target"]:
                yield LOST_REQUEST, f"{guest}, but it is {state}"
        elif state["phase"] != ("waiting" if call == "place" else "released"):
            yield LOST_REQUEST, f"the last call for {workload} was {call}, but it is {state}"
        elif call == "place" and cpu_of(workload) <= most_free:
            yield LEFT_WAITING, f"{most_free} cpu are free for {state}"


def life_cycles_since(journal, start):
    return sum(entry["at"] >= start for entry in _of_kind(journal, "destroyed"))


def summary(journal):
    called_at, longest_s = {}, 0
    for entry in _of_kind(journal, "call", "answer"):
        if entry["kind"] == "call":
            called_at[entry["workload"]] = entry["at"]
        else:
            longest_s = max(longest_s, entry["at"] - called_at[entry["workload"]])
    kinds = Counter(entry["kind"] for entry in journal)
    return (
        f"{kinds['destroyed']} life cycles, {kinds['answer']} answers (the slowest after "
        f"{longest_s:.1f} s), {kinds['event']} events, {kinds['error']} errors"
    )


def _overbooked(events):
    present = {}
    for event in sorted(events, key=lambda event: event["seq"]):
        present.pop(event["workload"], None)
        if event["phase"] in ("placed", "running"):
            present[event["workload"]] = event
            if (used := _used_cpu(present)[event["target"]]) > CAPACITY_CPU:
                yield OVERBOOKED, f"{used} of {CAPACITY_CPU} cpu are given out after {event}"


def _used_cpu(states):
    used = Counter()
    for workload, state in states.items():
        used[state["target"]] += cpu_of(workload)
    return used


def _of_kind(journal, *kinds):
    return [entry for entry in journal if entry["kind"] in kinds]
