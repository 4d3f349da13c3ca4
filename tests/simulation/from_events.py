"""What each event about a workload changes in the checker's books."""

from tests.simulation.amounts import GPU
from tests.simulation.books import lift_reclaim_bars
from tests.simulation.dice import STORE
from tests.simulation.expiry import note_waiting
from tests.simulation.held_room import note_holding
from tests.simulation.records import PRESENT

_ANSWERS = ("workload.refused", "probe.answered")


def take_event(books, event, cause, *, is_round):
    """An event about a workload. `cause` is the message of its transaction, if any."""
    entry = books.entries.get(event["workload"])
    if entry is None:
        return
    said = cause["type"] if cause and cause.get("workload") == entry.name else None
    phase, target = event["phase"], event["target"]
    _note_hardware(entry, event)
    _note_readiness(books, entry, event, said)
    _note_departure(books, entry, event, said)
    _note_move(books, entry, event, cause)
    note_waiting(entry, event, said)
    note_holding(books, entry, event)
    if "failover" in event.get("detail", ()):
        entry.lacked_cover_at = books.now
    is_timeout = entry.phase == "probing" and cause is None and not is_round
    if phase == "waiting" and (said in _ANSWERS or is_timeout) and entry.target:
        entry.skips[entry.target] = books.now + books.duration("retry_after")
    if entry.phase == "evicting" and phase in ("placed", "running") and target == entry.target:
        entry.usage = entry.earlier_usage
        if said == "workload.refused":
            entry.spared_until = books.now + books.duration("retry_after")
        if entry.evicted_by == "reclaim":
            entry.reclaimed_for = None
    if event["attempt"] != entry.attempt:
        entry.attempt, entry.placed_at, entry.spared_until = event["attempt"], books.now, 0
    if phase != entry.phase:
        _change_phase(books, entry, event)
    entry.phase, entry.target = phase, target
    if event["type"] == "workload.evicting" or phase != "evicting":
        entry.to = event.get("to")
    if entry.resize and entry.resize.by_move and not entry.to:
        entry.put_resize_back()
    if event["type"] == "workload.placed":
        entry.is_confirmed = False
    elif event["type"] in ("workload.confirmed", "workload.running", "workload.drifted"):
        entry.is_confirmed = True


def _note_move(books, entry, event, cause):
    """What a workload takes along when it changes targets or loses its place."""
    if entry.phase not in (*PRESENT, "lost"):
        entry.is_seen = False
        return
    phase, is_new_attempt = event["phase"], event["attempt"] != entry.attempt
    said = cause and cause["type"]
    has_moved = phase in PRESENT and event["target"] != entry.target
    has_failed = phase == "waiting" and said == "target.failed"
    if has_moved or (entry.to and phase != "evicting" and said == "workload.refused"):
        entry.moved_at = books.now
    was_stopped = phase == "waiting" and said == "workload.stopped"
    keeps_its_disks = has_moved or has_failed or (was_stopped and entry.to)
    if keeps_its_disks and entry.is_seen:
        site = books.sites.get(entry.target)
        entry.stored = entry.size.get(STORE, 0) if site and site.reaches_store else 0
    if has_moved and entry.resize and event["target"] == entry.to:
        entry.resize.by_move = False
    if has_moved or (entry.phase == "lost" and phase != "lost"):
        entry.is_seen = False
    if entry.resize and (phase == "waiting" or is_new_attempt):
        entry.end_resize()
    if is_new_attempt:
        entry.size = entry.moving_size
    if is_new_attempt or phase == "waiting" or (has_moved and event["target"] != entry.to):
        entry.usage = {}
    if phase == "waiting":
        entry.is_restart |= has_failed or entry.phase == "lost"
    if was_stopped and not keeps_its_disks and (entry.phase == "lost" or not entry.is_restart):
        entry.stored = 0
    if phase == "waiting" and not entry.is_restart:
        entry.restate(entry.next_resize.amounts if entry.next_resize else {})
        entry.next_resize = None


def _note_hardware(entry, event):
    target, is_new_attempt = event["target"], event["attempt"] != entry.attempt
    devices = tuple(event.get("devices", {}).get(GPU, ()))
    models = (event.get("models", {}).get(GPU),)
    has_arrived = is_new_attempt or target not in (entry.target, entry.to)
    if event["type"] == "workload.placed" and is_new_attempt:
        entry.devices[target], entry.models[target] = devices, models
    elif event["type"] == "workload.probing":
        entry.models[target] = models
    elif event.get("to") and entry.phase != "evicting":
        entry.devices[event["to"]], entry.models[event["to"]] = devices, models
    elif event["phase"] in PRESENT and has_arrived:
        entry.models[target] = ()
        if target not in entry.leaving:
            entry.devices.pop(target, None)


def _note_readiness(books, entry, event, said):
    was_late = entry.phase == "evicting" and entry.evicted_by == "not_ready"
    if was_late and said == "workload.stopped":
        entry.skips[entry.target] = books.now + books.duration("retry_after")
    if event["attempt"] != entry.attempt:
        entry.must_come_up = event["type"] == "workload.placed"
        entry.needed_scale_up = event.get("needs_scale_up", False)
        entry.scale_up = event.get("scale_up", {})
    if event["phase"] == "running":
        entry.must_come_up = False
    is_late = event.get("reason") == "not_ready" and entry.phase != "evicting"
    if is_late and entry.needed_scale_up:
        until = books.now + books.duration("ceiling_retry_after")
        books.sites[entry.target].no_ceiling_until = until


def _change_phase(books, entry, event):
    phase = event["phase"]
    entry.since, entry.nomination = books.now, event["seq"]
    if phase == "waiting":
        entry.size = None
    elif entry.size is None or entry.phase in ("nominated", "probing"):
        entry.size = books.size_of(entry)
    if phase == "evicting":
        entry.evicted_by = event["reason"]
        entry.earlier_usage = entry.usage
        entry.usage = books.sites[entry.target].details(entry.name).get("usage", {})
        if entry.evicted_by == "reclaim":
            entry.reclaimed_for = event["for_workload"]
    elif phase == "released":
        others = books.entries.values()
        lift_reclaim_bars(
            e for e in others if entry.name == e.reclaimed_for or e.queue == entry.queue
        )
        had_place = entry.phase in (*PRESENT, "lost")
        if had_place and entry.gang and entry.gang["name"] in books.placed_gangs:
            books.placed_gangs[entry.gang["name"]]["finishing"] = True


def _note_departure(books, entry, event, said):
    phase, target = event["phase"], event["target"]
    had_place = entry.phase in (*PRESENT, "lost")
    is_over = phase == "waiting" or event["attempt"] != entry.attempt
    listing = [name for name, site in books.sites.items() if entry.name in site.listed]
    left = []
    if said == "workload.refused" and phase == "waiting":
        left, entry.refused_at = [name for name in listing if name == entry.target], books.now
    elif (had_place and is_over) or phase == "released" != entry.phase:
        books.note_gone(entry, entry.size or books.size_of(entry))
        left = [entry.target] * had_place
    elif entry.phase in PRESENT and target != entry.target:
        left = [entry.target, *(name for name in listing if name == entry.to)]
    entry.leaving |= {name: (books.now, entry.size) for name in left if name in books.sites}
    if phase in PRESENT and (target != entry.target or entry.phase not in PRESENT):
        entry.leaving.pop(target, None)
