"""The checker's own record of a pool, kept from the messages sent and the events heard.

It shares no code with the rules. Amounts are thousandths, and times are microseconds.
"""

from tests.simulation.amounts import SECOND, exact, larger
from tests.simulation.evening_out import EveningOut
from tests.simulation.open_choices import OpenChoices
from tests.simulation.records import HOLDING, PRESENT, TOTALS, Entry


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
        self.evening_out = EveningOut()
        self.limits = {}
        """Those worked out since the last message."""
        self.arrivals = 0

    def duration(self, name):
        return self.policy[name] * SECOND

    def is_fresh(self, site):
        return site.current and self.now - site.observed_at <= self.duration("report_ttl")

    def is_open(self, site):
        return self.is_fresh(site) and site.is_healthy and not site.is_cordoned

    def is_sheltered(self, entry):
        """Whether Billet must not evict or move it of its own accord now."""
        is_young = self.now - entry.placed_at < self.duration("min_runtime")
        return entry.phase not in ("placed", "running") or is_young or self.now < entry.spared_until

    def size_of(self, entry):
        """What it needs of a target that it is given."""
        if entry.size is None:
            return larger(self.default_size | entry.stated_size, entry.reported)
        return (
            larger(entry.moving_size, entry.growing_to) if entry.growing_to else entry.moving_size
        )

    def room_of(self, entry):
        """What it takes of its own target, and an eviction would free."""
        is_listed = entry.name in self.sites[entry.target].listed
        return entry.size_on(entry.target) if is_listed else entry.reserved_on(entry.target)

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

    @property
    def guarded(self):
        return [e for e in self.entries.values() if e.phase == "nominated" and e.is_starving]

    def members(self, gang):
        return [
            entry
            for entry in self.entries.values()
            if entry.gang and entry.gang["name"] == gang["name"] and entry.phase != "released"
        ]

    def bundled_with(self, entry):
        """The others of its bundle that have a place, and keep one."""
        others = (e for e in self.entries.values() if e is not entry) if entry.bundle else ()
        return [other for other in others if other.bundle == entry.bundle and other.is_staying]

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
            total = max(sum(r[kind].get(resource, 0) for r in reports) for kind in TOTALS)
            self.learned[resource] = -(-total // sum(len(report["ready"]) for report in reports))
        self.default_size = exact(self.policy.get("default_resources")) | self.learned

    def enter(self, name, request):
        """A new workload, perhaps under the ID of a released one."""
        self.arrivals += 1
        old, new = self.entries.get(name), Entry(name, request, self.arrivals, {})
        if old:
            new.leaving, new.attempt, new.gone_at = old.leaving, old.attempt, old.gone_at
            new.devices, new.models = old.devices, old.models
        self.entries[name] = new
        return new

    def note_listings(self):
        for entry in self.entries.values():
            site = self.sites.get(entry.target) if entry.phase in PRESENT else None
            if site and entry.name in site.listed:
                entry.is_seen = entry.is_confirmed = True
                entry.is_restart, entry.stored = False, 0

    def note_gone(self, entry, size):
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


def lift_reclaim_bars(entries):
    """These may evict others again, though they were reclaimed from."""
    for entry in entries:
        entry.reclaimed_for = None
