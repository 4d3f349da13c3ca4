"""Everything outside Billet: hosts, their agents, a provisioner, requesters and an operator."""

from dataclasses import replace

from billet.quantities import parse_quantity
from billet_scheduling.model.time import to_datetime
from tests.simulation.books import GPU, total_size
from tests.simulation.dice import HARDWARE, LONGEST_TIMER_S, Dice
from tests.simulation.hosts import Guest, Host
from tests.simulation.open_choices import Broken

_CHORES = ("placed", "evicting", "probing", "released", "lost")
_UPHEAVALS = ("workload.placed", "workload.evicting", "workload.probing")
_TURNS_TO_SETTLE = 60
_TRUE_REPORTS = 4


def _numbers(resources):
    return {resource: parse_quantity(amount) / 1000 for resource, amount in resources.items()}


def _guest(needs):
    size = {resource: amount / 1000 for resource, amount in total_size(needs).items()}
    return Guest(size, needs["pods"])


class World:
    """Plays one seed against a `Stage`."""

    def __init__(self, seed, billet):
        self.dice, self.billet = Dice(seed), billet
        self.hosts = {}
        self.requests = {}
        self.chores = []
        self.late_reports = []
        self._read = 0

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
        return (
            (self._request, 26), (self._provision, 26), (self._report, 14), (self._pass_time, 8),
            (self._delete, 4), (self._finish, 3), (self._request_again, 4), (self._mishap, 4),
            (self._cordon, 4), (self._reconfigure, 4), (self._pause, 1),
            (self._change_hardware, 4 * bool(self.dice.features & HARDWARE.keys())),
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
            self.hosts[name] = Host(dice, dice.amounts(2, 6), ceiling)
            self._tell("target.configured", **dice.target(name))
            self._tell("capacity.reported", **self._snapshot(name))
        # One queue's modest work has the fleet to itself at first, so that others must claim it.
        terms = dice.terms() | {"preemptible": True, "priority": 0}
        for _ in range(dice.choice((0, 2, 4))):
            name = f"w{len(self.requests)}"
            self.requests[name] = {"workload": name} | dice.needs(dice.amounts(1, 2)) | terms
            self._tell("workload.requested", **self.requests[name])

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
                self.hosts[target].start(name, _guest(request))
                request = request | {"running_on": target}
            self._tell("workload.requested", **request)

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
            self._stop(name)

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
            self.hosts[other].start(name, _guest(dice.needs(dice.size())))
        elif kind == "mistake":
            self._tell(
                "workload.provisioned", workload=dice.choice(list(host.guests)), target=other
            )
        else:
            name, guest = dice.choice(list(host.guests.items()))
            self._stop(name)
            if kind == "stray":
                self.hosts[other].start(name, replace(guest, devices=None))
            elif kind == "stop" and name in self.billet.states:
                attempt = self.billet.states[name]["attempt"]
                self._tell("workload.stopped", workload=name, attempt=attempt)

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
            self.dice.choice((self._request, self._provision, self._report, self._pass_time))()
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
        return {"target": name, "observed_at": observed_at} | self.hosts[name].report()

    def _stop(self, name):
        for host in self.hosts.values():
            host.stop(name)

    def _read_events(self):
        events, self._read = self.billet.events[self._read :], len(self.billet.events)
        self.chores += [e for e in events if e["type"].removeprefix("workload.") in _CHORES]
        return events

    def _provision(self):
        self._read_events()
        for _ in range(min(len(self.chores), self.dice.randint(1, 4))):
            self._do(self.chores.pop(self.dice.randrange(len(self.chores))), faults=0.25)

    def _do(self, event, faults):
        dice, name, kind = self.dice, event["workload"], event["type"].removeprefix("workload.")
        answer = {"workload": name, "attempt": event["attempt"]}
        latest, is_faulty = self.billet.states[name], dice.chance(faults)
        if kind == "probing":
            said = (
                dice.choice(("gated", "unschedulable")) if dice.chance(2 * faults) else "reserved"
            )
            self._tell("probe.answered", workload=name, target=event["target"], answer=said)
            if said != "reserved" and dice.chance(0.6):
                self.chores.append(event)
        elif (latest["attempt"], latest["phase"]) != (event["attempt"], event["phase"]):
            if is_faulty:
                self._tell(dice.choice(("workload.refused", "workload.stopped")), **answer)
        elif kind == "released":
            self._stop(name)
        elif is_faulty and dice.chance(0.75):
            self._tell("workload.refused", **answer, final=dice.chance(0.15))
        elif kind == "placed":
            self._create(event, dice.choice(dice.targets) if is_faulty else event["target"], faults)
        else:
            guest = next((h.guests[name] for h in self.hosts.values() if name in h.guests), None)
            self._stop(name)
            if latest.get("to") and guest and dice.chance(0.5):
                devices = latest.get("devices", {}).get(GPU)
                self.hosts[latest["to"]].start(name, replace(guest, devices=devices))
                if dice.chance(0.6):
                    self._tell("workload.provisioned", **answer, target=latest["to"])
            else:
                self._tell("workload.stopped", **answer)

    def _create(self, event, target, faults):
        """The provisioner may use other devices than it was given, and then says so."""
        name, host = event["workload"], self.hosts[target]
        pods = [
            {"count": 1} | one | {"resources": _numbers(one.get("resources", {}))}
            for one in event.get("pods", ())
        ]
        is_wilful = self.dice.has("devices", faults)
        devices = None if is_wilful else event.get("devices", {}).get(GPU)
        self._stop(name)
        host.start(name, Guest(_numbers(event["resources"]), pods, devices))
        answer = {"workload": name, "attempt": event["attempt"], "shard": target}
        if is_wilful and host.cards and name in host.cards.given:
            self._tell("workload.provisioned", **answer, devices={GPU: host.cards.given[name]})
        elif self.dice.chance(0.3):
            self._tell("workload.provisioned", **answer)

    def _wait_for_timers(self):
        """Outwait every timer, but come back for an eviction well within `eviction_timeout`."""
        for _ in range(3):
            self.billet.wait(LONGEST_TIMER_S // 3 + 1)
            if any(event["type"] in _UPHEAVALS for event in self.billet.events[self._read :]):
                return

    def _tell_the_truth(self):
        """Nothing starts or stops any more, and every target reports what it has, for a while."""
        self._tell("pool.paused")
        for _ in range(_TRUE_REPORTS):
            for name in self.hosts:
                self._tell("capacity.reported", **self._snapshot(name))
            self.billet.wait(LONGEST_TIMER_S // 2 + 1)
        self.billet.compare_with({name: host.guests for name, host in self.hosts.items()})

    def _heal(self):
        """With a provisioner that now does all that it is told, the pool must come to rest."""
        has_waited = False
        for host in self.hosts.values():
            host.is_healed = True
        for _ in range(_TURNS_TO_SETTLE):
            if any(event["type"] in _UPHEAVALS for event in self._read_events()):
                has_waited = False
            chores, self.chores = self.chores, []
            for event in chores:
                self._do(event, faults=0)
            eventful = [name for name, host in self.hosts.items() if host.has_news]
            for name in eventful:
                self._tell("capacity.reported", **self._snapshot(name))
            if not chores and not eventful:
                if has_waited:
                    return
                for name in self.hosts:
                    self._tell("capacity.reported", **self._snapshot(name))
                self._wait_for_timers()
                has_waited = True
            self.billet.rest()
        raise Broken("unsettled", "with no new input, workloads are still placed and evicted")
