"""What each event, and each message that it answers, changes in the books."""

from datetime import datetime

from tests.soak.amounts import Amounts
from tests.soak.checks.books import PRESENT


def take_message(books, message):
    """One that was not rejected, just before its answer. Much of this shows in no event."""
    entry = books.entries.get(message.get("workload"))
    match message.get("type"):
        case "target.cordoned":
            books.draining[message["name"]] = message["drain"]
        case "probe.answered" if entry and message["target"] in entry.probes:
            entry.probes[message["target"]] = message["answer"] == "reserved"
        case "workload.provisioned" if entry and "devices" in message:
            entry.devices[message["target"]] = tuple(message["devices"]["gpu"])
        case "workload.refused" if entry and entry.resize:
            if "resources" in message and Amounts.read(message["resources"]) == entry.resize:
                entry.resize = None
            elif entry.phase != "evicting":
                entry.is_sure = False  # A late refusal of an eviction can pass for one of a resize.


def take_report(books, target, report):
    books.reports[target] = report
    for name in books.listed_on(target):
        entry = books.entries[name]
        if entry.phase in PRESENT and entry.target == target:
            entry.devices.pop(target, None)
            if not entry.size and name in report["ready"] and "details" in report:
                entry.size = Amounts.read(report["details"][name]["resources"])


def take_event(entry, event):
    """One about this workload."""
    phase, target = event["phase"], event["target"]
    to = event.get("to", entry.to) if phase == "evicting" else None
    _take_sizes(entry, event, to)
    _take_devices(entry, event, to)
    _take_probes(entry, event)
    _take_times(entry, event)
    entry.phase, entry.attempt, entry.target, entry.to = phase, event["attempt"], target, to


def forget_what_a_wipe_hides(books):
    books.draining.clear()
    for entry in books.entries.values():
        entry.is_sure, entry.resize, entry.turn = False, None, None
        entry.devices, entry.probes = {}, {}
        if entry.order.resized:
            entry.size = None
    forget_times(books)


def forget_times(books):
    for entry in books.entries.values():
        entry.placed_at = entry.moved_at = None


def _take_sizes(entry, event, to):
    kind, is_new_attempt = event["type"], event["attempt"] != entry.attempt
    size = Amounts.read(event["resources"]) if "resources" in event else None
    if is_new_attempt or event["phase"] not in (*PRESENT, "lost"):
        entry.size, entry.resize = None if entry.order.resized else entry.order.requested, None
    if entry.resizes_by_move and not to:
        # Unless it has arrived, the resize is over or waits again.
        entry.resize = entry.resize if event["target"] == entry.to else None
        entry.resizes_by_move = False
    if kind == "workload.placed" and is_new_attempt:
        entry.size, entry.is_sure = size, True
    elif is_new_attempt and entry.order.resized:
        entry.is_sure = False  # It was adopted, at a size that no event gives.
    elif kind == "workload.resizing":
        entry.resize = size
    elif kind == "workload.evicting" and event["reason"] == "resize" and not entry.to:
        entry.resize, entry.resizes_by_move = size, True
    elif kind == "workload.resized":
        # A size that only a report gave it may be less than what it needs after a move.
        entry.is_sure &= size == (entry.resize or entry.size)
        entry.size, entry.resize = size, None


def _take_devices(entry, event, to):
    if event["attempt"] != entry.attempt:
        entry.devices = {}
    is_new = event["attempt"] != entry.attempt or (to and not entry.to)
    if is_new and "devices" in event:
        entry.devices[to or event["target"]] = tuple(event["devices"]["gpu"])
    entry.devices = {t: names for t, names in entry.devices.items() if t in (event["target"], to)}


def _take_probes(entry, event):
    if event["phase"] == "probing":
        is_new = (entry.phase, entry.target) != ("probing", event["target"])
        entry.probes[event["target"]] = not is_new and entry.probes.get(event["target"], False)
    elif event["phase"] in (*PRESENT, "released"):
        entry.probes = {}


def _take_times(entry, event):
    phase, time = event["phase"], datetime.fromisoformat(event["time"])
    if (phase, event["target"]) != (entry.phase, entry.target):
        entry.turn = event["seq"]
    if phase == "evicting" != entry.phase:
        entry.evicted_at = event["time"]
    if event["attempt"] != entry.attempt:
        entry.placed_at = time
    if entry.to and event["target"] == entry.to:
        entry.moved_at = time
    elif phase == "released":
        entry.moved_at = None
