"""The checker's own record of a pool, kept from the messages sent and the events heard.

It shares no code with the rules. Amounts are thousandths, and times are microseconds.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from tests.simulation.open_choices import OpenChoices

GPU = "gpu"
HOLDING = ("probing", "nominated", "placed", "running", "evicting")
PRESENT = ("placed", "running", "evicting")
SECOND = 10**6
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def exact(resources):
    return {name: round(amount * 1000) for name, amount in (resources or {}).items()}


def add(total, size, times=1):
    for resource, amount in size.items():
        total[resource] = total.get(resource, 0) + amount * times
    return total


def total_size(request):
    size = exact(request["resources"])
    for pod_set in request.get("pods", ()):
        add(size, exact(pod_set["resources"]), pod_set["count"])
    return size


@dataclass
class Site:
    """A target."""

    config: dict
    cordoned: bool = False
    draining: bool = False
    observed_at: int = 0
    current: bool = False
    report: dict = field(default_factory=dict)
    listed: frozenset = frozenset()
    no_ceiling_until: int = 0

    def label(self, name):
        if name == "name":
            return self.config["name"]
        return self.config.get("labels", {}).get(name) or self.report.get("labels", {}).get(name)

    def label_in(self, group, name):
        return group["labels"].get(name) or self.label(name)

    @property
    def groups(self):
        return self.report.get("node_groups", ())

    def details(self, guest):
        return self.report.get("details", {}).get(guest, {})


@dataclass(eq=False)
class Entry:
    """A workload."""

    name: str
    request: dict
    arrival: int
    leaving: dict
    phase: str = "waiting"
    target: str | None = None
    to: str | None = None
    attempt: int = 0
    size: dict | None = None
    placed_at: int = 0
    since: int = 0
    """When it was nominated, or told to stop."""
    nomination: int = 0
    is_starving: bool = False
    spared_until: int = 0
    skips: dict = field(default_factory=dict)
    probed: set = field(default_factory=set)
    reclaimed_for: str | None = None
    evicted_by: str | None = None
    gone_at: int = 0
    """When it was last stopped or released."""
    refused_at: int = 0
    devices: dict = field(default_factory=dict)
    """By target, those that it was given or is said to be on."""
    models: dict = field(default_factory=dict)
    """By target, those that it may be charged for."""
    must_come_up: bool = False
    """Billet placed this attempt, and no report has shown it ready."""
    needed_scale_up: bool = False
    scale_up: dict = field(default_factory=dict)

    def __post_init__(self):
        self.ask(self.request)

    def ask(self, request):
        self.request, self.queue = request, request["queue"]
        self.priority, self.preemptible = request["priority"], request["preemptible"]
        self.movable = request.get("movable", self.preemptible)
        self.gang, self.pods = request.get("gang"), request.get("pods", [])
        self.stated_size = total_size(request)

    @property
    def is_staying(self):
        return self.phase in HOLDING and (self.phase != "evicting" or self.to is not None)

    @property
    def is_settled(self):
        return self.is_staying and self.phase != "nominated"

    @property
    def held(self):
        if self.phase not in HOLDING:
            return ()
        return (self.target, self.to) if self.to else (self.target,)


class Books:
    def __init__(self):
        self.now = 0
        self.policy = {}
        self.paused = False
        self.learned = {}
        self.default_size = {}
        self.sites = {}
        self.queues = {}
        self.entries = {}
        self.placed_gangs = {}
        """For each: whether it is finishing, and since when it is short."""
        self.open = OpenChoices()
        self._arrivals = 0

    def duration(self, name):
        return self.policy[name] * SECOND

    def is_fresh(self, site):
        return site.current and self.now - site.observed_at <= self.duration("report_ttl")

    def size_of(self, entry):
        if entry.size is not None:
            return entry.size
        return self.default_size | entry.stated_size

    def needs_of(self, entry):
        return {resource: amount for resource, amount in self.size_of(entry).items() if amount}

    def overcommit(self, site, resource):
        percents = self.policy.get("overcommit", {}) | site.config.get("overcommit", {})
        return percents.get(resource, 100)

    def reservations(self, target, without=()):
        listed = self.sites[target].listed
        return [
            entry
            for entry in self.entries.values()
            if target in entry.held
            and entry not in without
            and not (entry.phase in PRESENT and entry.name in listed)
        ]

    def members(self, gang):
        return [
            entry
            for entry in self.entries.values()
            if entry.gang and entry.gang["name"] == gang["name"] and entry.phase != "released"
        ]

    def missing(self, gang):
        """How many of a gang must get their places together."""
        settled = sum(member.is_settled for member in self.members(gang))
        return (
            0 if settled and gang["name"] in self.placed_gangs else max(0, gang["size"] - settled)
        )

    def learn(self):
        if not self.policy.get("learn"):
            return
        reports = [site.report for site in self.sites.values() if self.is_fresh(site)]
        reports = [report for report in reports if len(report["ready"]) > len(report["not_ready"])]
        self.learned = {r: self.learned[r] for r in self.policy["learn"] if r in self.learned}
        for resource in self.policy["learn"] if reports else ():
            total = max(sum(r[kind].get(resource, 0) for r in reports) for kind in _TOTALS)
            self.learned[resource] = -(-total // sum(len(report["ready"]) for report in reports))
        self.default_size = exact(self.policy.get("default_resources")) | self.learned

    def take_message(self, message):
        """A message that Billet did not reject. What it does to a phase is left to the events."""
        name, entry = message.get("name"), self.entries.get(message.get("workload"))
        match message["type"]:
            case "pool.configured":
                self.policy, self.default_size = message, exact(message.get("default_resources"))
                self.learn()
                self._lift(self.entries.values())
            case "pool.paused":
                self.paused = message.get("paused", True)
            case "queue.configured":
                self.queues[name] = message | {k: exact(message[k]) for k in ("quota", "limit")}
                self._lift(self.entries.values())
            case "queue.removed":
                self.queues.pop(name, None)
            case "target.configured":
                self.sites.setdefault(name, Site(message)).config = message
            case "target.cordoned":
                site = self.sites[name]
                site.cordoned, site.draining = message["cordoned"], message["drain"]
            case "target.removed":
                self.sites.pop(name, None)
                for entry in self.entries.values():
                    entry.leaving.pop(name, None)
            case "capacity.reported":
                self._take_report(message)
            case "workload.requested" if entry and entry.phase != "released":
                entry.ask(message)
            case "workload.requested":
                self._arrivals += 1
                name = message["workload"]
                self.entries[name] = new = Entry(name, message, self._arrivals, {})
                if entry:
                    new.leaving, new.attempt = entry.leaving, entry.attempt
                    new.gone_at, new.devices, new.models = (
                        entry.gone_at,
                        entry.devices,
                        entry.models,
                    )
            case "workload.deleted" if not entry or entry.phase == "released":
                name = message["workload"]
                never_seen = {"queue": None, "priority": 0, "preemptible": False, "resources": {}}
                entry = self.entries.setdefault(name, Entry(name, never_seen, 0, {}, "released"))
                self._note_gone(entry, self.default_size)

    def _take_report(self, message):
        name = message["target"]
        site = self.sites[name]
        site.observed_at = (message["observed_at"] - _EPOCH) // timedelta(microseconds=1)
        site.current = message.get("current", True)
        if site.current:
            site.report = message | {
                k: exact(message[k]) for k in ("capacity", "ceiling", *_TOTALS)
            }
            site.listed = frozenset(message["ready"] + message["not_ready"])
            for entry in self.entries.values():
                if entry.target == name and entry.name in message["ready"]:
                    entry.must_come_up = False
                is_named = entry.name in site.listed or entry.name in message["finished"]
                if name in entry.leaving and not is_named:
                    since, _ = entry.leaving[name]
                    if site.observed_at > since:
                        del entry.leaving[name]
                is_own = entry.phase in PRESENT and name in entry.held
                if entry.name in site.listed and site.observed_at <= entry.gone_at and not is_own:
                    size = self.default_size if entry.phase == "released" else self.size_of(entry)
                    entry.leaving.setdefault(name, (entry.gone_at, size))

    def take_event(self, event, cause, *, is_round):
        """An event about a workload. `cause` is the message of its transaction, if any."""
        entry = self.entries.get(event["workload"])
        if entry is None:
            return
        said = cause["type"] if cause and cause.get("workload") == entry.name else None
        phase, target = event["phase"], event["target"]
        self._note_hardware(entry, event)
        self._note_readiness(entry, event, said)
        self._note_departure(entry, event, said)
        is_timeout = entry.phase == "probing" and cause is None and not is_round
        if phase == "waiting" and (said in _ANSWERS or is_timeout) and entry.target:
            entry.skips[entry.target] = self.now + self.duration("retry_after")
        if entry.phase == "evicting" and phase in ("placed", "running") and target == entry.target:
            if said == "workload.refused":
                entry.spared_until = self.now + self.duration("retry_after")
            if entry.evicted_by == "reclaim":
                entry.reclaimed_for = None
        if event["attempt"] != entry.attempt:
            entry.attempt, entry.placed_at, entry.spared_until = event["attempt"], self.now, 0
        if phase != entry.phase:
            self._change_phase(entry, event)
        entry.phase, entry.target = phase, target
        if event["type"] == "workload.evicting" or phase != "evicting":
            entry.to = event.get("to")

    def _note_hardware(self, entry, event):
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

    def take_devices(self, message):
        """Those of a `workload.provisioned`, once its events have said where the workload is."""
        entry = self.entries[message["workload"]]
        entry.devices[message["shard"]] = tuple(message["devices"][GPU])

    def _note_readiness(self, entry, event, said):
        was_late = entry.phase == "evicting" and entry.evicted_by == "not_ready"
        if was_late and said == "workload.stopped":
            entry.skips[entry.target] = self.now + self.duration("retry_after")
        if event["attempt"] != entry.attempt:
            entry.must_come_up = event["type"] == "workload.placed"
            entry.needed_scale_up = event.get("needs_scale_up", False)
            entry.scale_up = event.get("scale_up", {})
        if event["phase"] == "running":
            entry.must_come_up = False
        is_late = event.get("reason") == "not_ready" and entry.phase != "evicting"
        if is_late and entry.needed_scale_up:
            until = self.now + self.duration("ceiling_retry_after")
            self.sites[entry.target].no_ceiling_until = until

    def _change_phase(self, entry, event):
        phase = event["phase"]
        entry.since, entry.nomination = self.now, event["seq"]
        entry.size = None if phase == "waiting" else self.size_of(entry)
        if phase == "evicting":
            entry.evicted_by = event["reason"]
            if entry.evicted_by == "reclaim":
                entry.reclaimed_for = event["for_workload"]
        elif phase == "released":
            others = self.entries.values()
            self._lift(e for e in others if entry.name == e.reclaimed_for or e.queue == entry.queue)
            had_place = entry.phase in (*PRESENT, "lost")
            if had_place and entry.gang and entry.gang["name"] in self.placed_gangs:
                self.placed_gangs[entry.gang["name"]]["finishing"] = True

    def _note_departure(self, entry, event, said):
        phase, target = event["phase"], event["target"]
        had_place = entry.phase in (*PRESENT, "lost")
        is_over = phase == "waiting" or event["attempt"] != entry.attempt
        listing = [name for name, site in self.sites.items() if entry.name in site.listed]
        left = []
        if said == "workload.refused" and phase == "waiting":
            left, entry.refused_at = [name for name in listing if name == entry.target], self.now
        elif (had_place and is_over) or phase == "released" != entry.phase:
            self._note_gone(entry, self.size_of(entry))
            left = [entry.target] * had_place
        elif entry.phase in PRESENT and target != entry.target:
            left = [entry.target, *(name for name in listing if name == entry.to)]
        entry.leaving |= {name: (self.now, entry.size) for name in left if name in self.sites}
        if phase in PRESENT and (target != entry.target or entry.phase not in PRESENT):
            entry.leaving.pop(target, None)

    def _note_gone(self, entry, size):
        entry.gone_at = self.now
        for name, site in self.sites.items():
            if entry.name in site.listed:
                entry.leaving.setdefault(name, (self.now, size))

    def track_gangs(self):
        gangs = {e.gang["name"]: e.gang for e in self.entries.values() if e.gang}
        for name, gang in gangs.items():
            members = self.members(gang)
            holding = sum(member.phase in HOLDING for member in members)
            if sum(member.is_settled for member in members) >= gang["size"]:
                self.placed_gangs[name] = {"finishing": False, "short_since": None}
            elif not holding:
                self.placed_gangs.pop(name, None)
            elif record := self.placed_gangs.get(name):
                is_short = holding < gang["size"]
                record["short_since"] = (record["short_since"] or self.now) if is_short else None

    @staticmethod
    def _lift(entries):
        for entry in entries:
            entry.reclaimed_for = None


_TOTALS = ("requested", "usage")
_ANSWERS = ("workload.refused", "probe.answered")
