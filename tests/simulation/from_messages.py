"""What each message that Billet takes changes in the checker's books."""

from tests.simulation.amounts import GPU, exact, microseconds, total_size
from tests.simulation.books import lift_reclaim_bars
from tests.simulation.expiry import take_timeout
from tests.simulation.records import PRESENT, TOTALS, Entry, Resize, Site


def take_message(books, message):
    """A message that Billet did not reject. What it does to a phase is left to the events."""
    name, entry = message.get("name"), books.entries.get(message.get("workload"))
    books.limits = {}
    match message["type"]:
        case "pool.configured":
            books.policy, books.default_size = message, exact(message.get("default_resources"))
            books.learn()
            lift_reclaim_bars(books.entries.values())
        case "pool.paused":
            books.paused = message.get("paused", True)
        case "queue.configured":
            books.queues[name] = message | {k: exact(message[k]) for k in ("quota", "limit")}
            lift_reclaim_bars(books.entries.values())
        case "queue.removed":
            books.queues.pop(name, None)
        case "target.configured":
            books.sites.setdefault(name, Site(message)).config = message
        case "target.cordoned":
            site = books.sites[name]
            site.cordoned, site.draining = message["cordoned"], message["drain"]
        case "target.removed":
            books.sites.pop(name, None)
            for entry in books.entries.values():
                entry.leaving.pop(name, None)
        case "target.failed":
            site = books.sites[name]
            site.current, site.is_down, site.observed_at = False, True, books.now
            books.learn()
        case "workload.resize_requested":
            _take_resize_request(books, entry, exact(message["resources"]))
        case "workload.provisioned" if entry.resize:
            if entry.resize.is_named_by(message):
                entry.resize.answered_at = entry.resize.answered_at or books.now
        case "workload.refused" if entry.resize:
            _take_refusal(entry, message)
        case "capacity.reported":
            _take_report(books, message)
        case "workload.requested" if entry and entry.phase != "released":
            take_timeout(books, entry, message, entry.request)
            _ask_again(entry, message)
        case "workload.requested":
            take_timeout(books, books.enter(message["workload"], message), message, {})
        case "workload.deleted" if not entry or entry.phase == "released":
            name = message["workload"]
            never_seen = {"queue": None, "priority": 0, "preemptible": False, "resources": {}}
            entry = books.entries.setdefault(name, Entry(name, never_seen, 0, {}, "released"))
            books.note_gone(entry, books.default_size)


def _ask_again(entry, request):
    entry.overran &= request.get("duration") == entry.request.get("duration")
    if entry.from_report and entry.size is not None:
        entry.size = entry.size | total_size(request) | entry.reported
    if entry.from_report:
        entry.resized, entry.from_report = {}, False
    elif total_size(request) != entry.asked_size:
        entry.resized, entry.reported = {}, entry.reported if entry.target else {}
    entry.ask(request)


def _take_resize_request(books, entry, amounts):
    if entry.phase not in (*PRESENT, "lost"):
        entry.restate(amounts)
        entry.phase, entry.target, entry.size, entry.next_resize = "waiting", None, None, None
    elif entry.resize and entry.resize.amounts == amounts:
        entry.next_resize = None
    elif not entry.next_resize or entry.next_resize.amounts != amounts:
        books.arrivals += 1
        entry.next_resize = Resize(amounts, books.arrivals)


def _take_refusal(entry, message):
    is_named = entry.resize.is_named_by(message)
    if entry.phase == "evicting":
        is_about_it = is_named or entry.resize.by_move
    else:
        is_about_it = is_named or "resources" not in message
    if is_about_it:
        entry.resize = None


def _take_report(books, message):
    name = message["target"]
    site = books.sites[name]
    site.observed_at = microseconds(message["observed_at"])
    site.current = message.get("current", True)
    site.is_down = not site.current and not message.get("healthy", True)
    if site.current:
        site.report = message | {k: exact(message[k]) for k in ("capacity", "ceiling", *TOTALS)}
        site.reported_at = site.observed_at
        site.listed = frozenset(message["ready"] + message["not_ready"])
        for entry in books.entries.values():
            if entry.target == name and entry.name in message["ready"]:
                entry.must_come_up = False
            is_named = entry.name in site.listed or entry.name in message["finished"]
            if name in entry.leaving and not is_named:
                since, _ = entry.leaving[name]
                if site.observed_at > since:
                    del entry.leaving[name]
            is_own = entry.phase in PRESENT and name in entry.held
            if entry.name in site.listed and site.observed_at <= entry.gone_at and not is_own:
                size = books.default_size if entry.phase == "released" else books.size_of(entry)
                entry.leaving.setdefault(name, (entry.gone_at, size))


def take_devices(books, message):
    """Those of a `workload.provisioned`, once its events have said where the workload is."""
    entry = books.entries[message["workload"]]
    entry.devices[message["shard"]] = tuple(message["devices"][GPU])
