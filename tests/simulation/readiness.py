"""Judging `ready_timeout`: a workload that does not come up is told to stop, and no other is."""

from tests.simulation.open_choices import Broken


def is_late(books, entry):
    if "ready_timeout" not in books.policy or entry.phase != "placed" or not entry.must_come_up:
        return False
    due = max(entry.placed_at + books.duration("ready_timeout"), entry.spared_until)
    return books.now >= due


def judge_not_ready(books, event):
    entry = books.entries[event["workload"]]
    if not is_late(books, entry) or event["to"] or event["for_workload"]:
        raise Broken("not_ready", f"{entry.name} is told to stop, and is not late")


def judge_lateness(books, entry):
    if is_late(books, entry):
        raise Broken("not_ready", f"{entry.name} is late, and was not told to stop")
