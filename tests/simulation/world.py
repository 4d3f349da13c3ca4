"""Everything outside Billet: hosts, their agents, a provisioner, requesters and an operator."""

from dataclasses import replace

from billet_scheduling.model.time import to_datetime
from tests.simulation.amounts import total_size
from tests.simulation.dice import HARDWARE, LONGEST_TIMER_S, STORE, Dice
from tests.simulation.hosts import Guest, Host
from tests.simulation.open_choices import Broken
from tests.simulation.provisioner import Provisioner

_UPHEAVALS = ("workload.placed", "workload.evicting", "workload.probing", "workload.resizing")
_TURNS_TO_SETTLE = 60
_TRUE_REPORTS = 4
_BUSY = (0.25, 0.5, 0.75, 1)


class World:
    """Plays one seed against a `Stage`."""

    def __init__(self, seed, billet):
        self.dice, self.billet = Dice(seed), billet
        self.hosts = {}
        self.requests = {}
        self.late_reports = []
        self.provisioner = Provisioner(self.dice, billet, self.hosts)
        self.store = {"capacity": self.dice.randint(4, 12)} if self.dice.has("store") else None

    def play(self, steps):
        dice = self.dice
        self._set_up()
        moves, weights = zip(*self._moves(), strict=True)
        for move in dice.choices(moves, weights, k=steps):
            move()
            # Placement may lag behind the facts.
            if dice.chance(0.8):
                self.billet.rest()
        self._heal()
        self._tell_the_truth()

    def _moves(self):
        features = self.dice.features
        return (
            (self._request, 14 if "upkeep" in features else 26),
            (self.provisioner.work, 26), (self._report, 14), (self._pass_time, 8),
            (self._delete, 4), (self._finish, 3), (self._request_again, 4), (self._mishap, 4),
            (self._cordon, 4), (self._reconfigure, 4), (self._pause, 1),
            (self._change_hardware, 4 * bool(features & HARDWARE.keys())),
            (self._ask_to_resize, 22 * ("resizes" in features)),
            (self._ask_to_move, 12 * ("moves" in features)),
            (self._change_guest, 8 * bool(features & {"sizes", "adoption", "rebalance"})),
            (self._swing, 6 * ("rebalance" in features)),
            (self._start_stranger, 6 * ("adoption" in features)),
            (self._fail, 3 * bool(features & {"failover", "store"})),
            (self._drain, 4 * bool(features & {"bundles", "failover", "sizes"})),
            (self._request_large_then_small, 12 * ("durations" in features)),
        )  # fmt: skip

    def _tell(self, kind, **fields):
        self.billet.tell({"type": kind} | fields)

    def _set_up(self):
        dice = self.dice
        self._tell("pool.configured", **dice.policy())
        for name in dice.parents:
            self._tell("queue.configured", **dice.queue(name))
        for name in dice.targets:
            ceiling = dice.amounts(4, 9) if dice.has("ceilings", 0.6) else {}
            capacity = dice.amounts(4, 9) if dice.has("upkeep", 0.7) else dice.amounts(2, 6)
            self.hosts[name] = Host(dice, capacity, ceiling)
            self._tell("target.configured", **dice.target(name))
            self._tell("capacity.reported", **self._snapshot(name))
        if dice.has("upkeep"):
            self._start_fleet()
        if dice.has("durations", 0.7):
            self._start_long_jobs()
        # One queue's modest work has the fleet to itself at first, so that others must claim it.
        terms = dice.terms() | {"preemptible": True, "priority": 0}
        for _ in range(0 if dice.has("upkeep", 0.7) else dice.choice((0, 2, 4))):
            name = f"w{len(self.requests)}"
            self.requests[name] = {"workload": name} | dice.needs(dice.amounts(1, 2)) | terms
            self.requests[name] |= dice.times()
            self._tell("workload.requested", **self.requests[name])

    def _start_fleet(self):
        """Some workloads run already, most of them on the first target."""
        dice = self.dice
        terms = dice.terms()
        for n in range(dice.randint(2, 5)):
            name, target = f"w{n}", dice.choice(dice.targets) if dice.chance(0.4) else "t0"
            if "gang" not in terms or n >= terms["gang"]["size"]:
                terms = dice.terms()
                if not n and dice.has("gangs", 0.6):
                    terms["gang"] = dice.gang("g0") | {"together_by": dice.choice(("zone", "name"))}
            request = {"workload": name} | terms | dice.needs(dice.modest_size()) | dice.wishes()
            if n < 2 and dice.has("bundles", 0.8):
                request, target = request | {"bundle": "shop", "movable": True}, "t0"
            self.requests[name] = request
            self.hosts[target].start(name, self._guest(request))
            self._tell("workload.requested", **request, running_on=target)
        for name in dice.targets:
            self._tell("capacity.reported", **self._snapshot(name))

    def _start_long_jobs(self):
        """Each target gets one that nobody may evict, so that room has to be held."""
        dice = self.dice
        for target in dice.targets:
            name = f"w{len(self.requests)}"
            terms = dice.terms() | {"preemptible": False, "priority": 0}
            request = {"workload": name} | terms | dice.needs(dice.amounts(1, 3))
            self.requests[name] = request = request | {"duration": dice.choice((20, 60, 200, 900))}
            self.hosts[target].start(name, self._guest(request))
            self._tell("workload.requested", **request, running_on=target)
            self._tell("capacity.reported", **self._snapshot(target))

    def _guest(self, needs):
        dice = self.dice
        size = {resource: amount / 1000 for resource, amount in total_size(needs).items()}
        guest = Guest(size, needs["pods"])
        if dice.has("rebalance"):
            guest.busy = dice.choice(_BUSY)
        if dice.has("adoption", 0.7):
            guest.request = dice.listed_request()
        return guest

    def _request(self):
        dice = self.dice
        terms, count = dice.terms(), 1
        if dice.has("gangs", 0.4):
            terms["gang"] = dice.gang(f"g{len(self.requests)}")
            count = terms["gang"]["size"] + dice.choice((-1, 0, 0, 0, 0, 1, 1, 2))
        own = {}
        for _ in range(count):
            if not own or dice.chance(0.3):
                own = dice.needs(dice.size()) | dice.wishes()
            name = f"w{len(self.requests)}"
            self.requests[name] = request = {"workload": name} | terms | own
            if dice.chance(0.08):
                target = dice.choice(dice.targets)
                self.hosts[target].start(name, self._guest(request))
                request = request | {"running_on": target}
            self._tell("workload.requested", **request)

    def _request_large_then_small(self):
        """The first takes most of a target or of several, so the others may find its room held."""
        dice = self.dice
        capacity = self.hosts[dice.choice(dice.targets)].capacity
        large = {r: max(1, capacity.get(r, 0) - dice.choice((0, 0, 1, 2))) for r in dice.resources}
        for size in (large, *(dice.amounts(1, dice.choice((1, 1, 2))) for _ in range(3))):
            request = dice.terms() | dice.needs(dict(size)) | {"priority": 0} | dice.times()
            if dice.has("gangs", 0.4):
                request["gang"] = dice.gang(f"g{len(self.requests)}") | {"size": 2}
            for _ in range(2 if "gang" in request else 1):
                name = f"w{len(self.requests)}"
                self.requests[name] = request | {"workload": name}
                self._tell("workload.requested", **self.requests[name])

    def _request_again(self):
        if self.requests:
            dice = self.dice
            old = self.requests[dice.choice(list(self.requests))]
            kept = ("workload", "resources", "pods", "queue", "preemptible", "gang")
            request = {field: old[field] for field in kept if field in old} | dice.wishes()
            if dice.chance(0.2):
                request |= dice.choice((dice.needs(dice.size()), dice.terms()))
            self._tell("workload.requested", **request)

    def _delete(self):
        if self.requests:
            self._tell("workload.deleted", workload=self.dice.choice(list(self.requests)))

    def _finish(self):
        host = self.hosts[self.dice.choice(self.dice.targets)]
        if host.guests:
            host.finished.append(name := self.dice.choice(list(host.guests)))
            self.provisioner.stop(name)

    def _mishap(self):
        """A guest vanishes, strays or stops unasked; a stranger comes; a host is resized.

        Or the provisioner names a target by mistake, as it does if it repeats an old message.
        """
        dice = self.dice
        host, other = self.hosts[dice.choice(dice.targets)], dice.choice(dice.targets)
        kind = dice.choice(("vanish", "stray", "stop", "stop", "stranger", "resize", "mistake"))
        if kind == "resize":
            host.resize()
        elif kind == "stranger" or not host.guests:
            name = f"w{len(self.requests) + dice.randint(0, 2)}"
            self.hosts[other].start(name, self._guest(dice.needs(dice.size())))
        elif kind == "mistake":
            self._tell(
                "workload.provisioned", workload=dice.choice(list(host.guests)), target=other
            )
        else:
            name, guest = dice.choice(list(host.guests.items()))
            self.provisioner.stop(name)
            if kind == "stray":
                self.hosts[other].start(name, replace(guest, devices=None))
            elif kind == "stop" and name in self.billet.states:
                attempt = self.billet.states[name]["attempt"]
                self._tell("workload.stopped", workload=name, attempt=attempt)

    def _some_workload(self):
        """Most often one that runs."""
        guests = [name for host in self.hosts.values() for name in host.guests]
        return self.dice.choice(guests * 3 + list(self.requests) or ["w0"])

    def _ask_to_resize(self):
        name = self._some_workload()
        for _ in range(self.dice.choice((1, 1, 1, 2))):
            self._tell(
                "workload.resize_requested", workload=name, resources=self.dice.new_amounts()
            )

    def _ask_to_move(self):
        to = self.dice.choice(self.dice.targets) if self.dice.chance(0.5) else None
        self._tell("workload.move_requested", workload=self._some_workload(), to=to)

    def _change_guest(self):
        """Behind Billet's back, it is resized, gets busier or quieter, or is tagged anew."""
        dice, name = self.dice, self._some_workload()
        for host in (host for host in self.hosts.values() if name in host.guests):
            guest = host.guests[name]
            if dice.has("sizes", 0.7) and not guest.pods:
                host.change_guest(name, size=guest.size | dice.new_amounts())
            elif dice.has("adoption", 0.6):
                host.change_guest(name, request=dice.listed_request())
            else:
                host.change_guest(name, busy=dice.choice(_BUSY))
        self._report()

    def _swing(self):
        """The fleet is busy and idle by turns, for spells both shorter and longer than `after`."""
        for busy in (1, 0.05, 1):
            for name, host in self.hosts.items():
                for guest in host.guests:
                    host.change_guest(guest, busy=busy)
                self._tell("capacity.reported", **self._snapshot(name))
            self.billet.rest()
            self.billet.wait(self.dice.choice((2, 7)))
            self.billet.rest()
            self.provisioner.work()

    def _start_stranger(self):
        dice = self.dice
        name = dice.choice((f"w{len(self.requests)}", f"s{dice.randint(0, 3)}"))
        self.provisioner.stop(name)
        guest = self._guest({"resources": dice.modest_size(), "pods": []})
        self.hosts[dice.choice(dice.targets)].start(name, guest)
        self._report()

    def _fail(self):
        """The operator says that a host is down, and is usually right."""
        name = self.dice.choice(self.dice.targets)
        for guest in list(self.hosts[name].guests) if self.dice.chance(0.85) else ():
            self.hosts[name].stop(guest)
        self._tell("target.failed", name=name)

    def _drain(self):
        """Most often the host with the most guests."""
        fullest = max(self.hosts, key=lambda name: len(self.hosts[name].guests))
        name = fullest if self.dice.chance(0.6) else self.dice.choice(self.dice.targets)
        self._tell("target.cordoned", name=name, cordoned=True, drain=True)
        self.billet.rest()
        self.provisioner.work()
        if self.dice.chance(0.7):
            self._tell("target.cordoned", name=name, cordoned=False, drain=False)

    def _change_hardware(self):
        host = self.hosts[self.dice.choice(self.dice.targets)]
        (host.relabel if self.dice.has("models", 0.5) else host.resize)()

    def _cordon(self):
        cordoned, drain = self.dice.choice(((True, True), (True, False), (False, False)))
        name = self.dice.choice(self.dice.targets)
        self._tell("target.cordoned", name=name, cordoned=cordoned, drain=drain)

    def _pause(self):
        self._tell("pool.paused")
        for _ in range(3):
            self.dice.choice(
                (self._request, self.provisioner.work, self._report, self._pass_time)
            )()
        self._tell("pool.paused", paused=False)

    def _reconfigure(self):
        dice = self.dice
        roll, target = dice.random(), dice.choice(dice.targets)
        if roll < 0.35 and dice.parents:
            self._tell("queue.configured", **dice.queue(dice.choice(list(dice.parents))))
        elif roll < 0.4 and dice.parents:
            self._tell("queue.removed", name=dice.choice(list(dice.parents)))
        elif roll < 0.6:
            self._tell("pool.configured", **dice.policy())
        elif roll < 0.88:
            self._tell("target.configured", **dice.target(target))
        else:
            self._tell("target.removed", name=target, force=dice.chance(0.7))

    def _pass_time(self):
        self.billet.wait(self.dice.choice((1, 3, 3, 7, 7, 13, 13, 31, 61)))

    def _report(self):
        dice = self.dice
        if self.late_reports and dice.chance(0.5):
            self._tell("capacity.reported", **self.late_reports.pop())
        eventful = [name for name, host in self.hosts.items() if host.has_news]
        for name in eventful or dice.targets:
            report = self._snapshot(name)
            if dice.chance(0.1):
                report[dice.choice(("current", "healthy"))] = False
            if dice.chance(0.15):
                self.late_reports.append(report)
            else:
                self._tell("capacity.reported", **report)

    def _snapshot(self, name):
        observed_at = to_datetime(self.billet.now + 1)
        report = {"target": name, "observed_at": observed_at} | self.hosts[name].report()
        if self.hosts[name].reaches_store:
            guests = (guest for host in self.hosts.values() for guest in host.guests.values())
            taken = sum(guest.size.get(STORE, 0) for guest in guests)
            kind = self.dice.choice(("requested", "requested", "usage"))
            report["shared"] = {STORE: self.store | {kind: taken}}
        return report

    def _wait_for_timers(self):
        """Outwait every timer, but come back for an eviction well within `eviction_timeout`."""
        for _ in range(3):
            self.billet.wait(LONGEST_TIMER_S // 3 + 1)
            if any(event["type"] in _UPHEAVALS for event in self.provisioner.unread):
                return

    def _tell_the_truth(self):
        """Nothing starts or stops any more, and every target reports what it has, for a while."""
        self._tell("pool.paused")
        for _ in range(_TRUE_REPORTS):
            for name in self.hosts:
                self._tell("capacity.reported", **self._snapshot(name))
            self.billet.wait(LONGEST_TIMER_S // 2 + 1)
        self.billet.compare_with(self.hosts)

    def _heal(self):
        """With a provisioner that now does all that it is told, the pool must come to rest."""
        has_waited = False
        for host in self.hosts.values():
            host.is_healed = True
        for _ in range(_TURNS_TO_SETTLE):
            if any(event["type"] in _UPHEAVALS for event in self.provisioner.read_events()):
                has_waited = False
            chores = self.provisioner.catch_up()
            eventful = [name for name, host in self.hosts.items() if host.has_news]
            for name in eventful:
                self._tell("capacity.reported", **self._snapshot(name))
            if not chores and not eventful:
                if has_waited:
                    self.billet.rest()
                    return
                for name in self.hosts:
                    self._tell("capacity.reported", **self._snapshot(name))
                self._wait_for_timers()
                has_waited = True
            self.billet.rest()
        raise Broken("unsettled", "with no new input, workloads are still placed and evicted")
