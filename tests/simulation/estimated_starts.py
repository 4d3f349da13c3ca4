"""With true durations and no new arrivals, every estimate is the real start.

A seeded pool is filled for a while and asked for its estimates. Then its future is played here, in
wire messages, by a provisioner and targets that keep books of their own and share nothing with
`billet_scheduling.forward`.

python -m tests.simulation.estimated_starts --seeds 20000
"""

import argparse
import random
import sys
from collections import Counter
from typing import NamedTuple

from billet import queries
from billet_scheduling.facts.timers import due_at
from billet_scheduling.model.time import to_datetime
from billet_scheduling.views.current_waits import Waits
from billet_scheduling.views.estimated_starts import bare_records, with_estimates
from billet_scheduling.views.waiting_line import list_line
from billet_scheduling.views.workloads import row_of
from tests.support.sandbox import Sandbox, parsed

PLACELESS = ("waiting", "nominated")
SECOND = 10**6
NODE_GPUS = 4
_QUIET_S = 7200
"""Once nothing has run for this long, nothing will."""


class WrongEstimate(AssertionError):
    pass


class Guest(NamedTuple):
    target: str
    size: dict
    devices: list
    nodes: Counter
    ends_at: int


class World(Sandbox):
    """Its clock stands still while messages pass, as if everyone answered in no time."""

    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        self.kinds, self.requests, self.guests, self.starts = {}, {}, {}, {}
        self._answered, self._outdated = 0, set()
        super().__init__(
            report_ttl="3650d",
            eviction_timeout=dice.choice(["10m", "1h", "1h"]),
            strategy=dice.choice(["spread", "pack", "balance"]),
            starvation_after=dice.choice([None, "0s", "0s", "20m"]),
            min_runtime=dice.choice(["0s", "0s", "15m"]),
            in_quota_reclaim=dice.random() < 0.2,
        )
        kinds = dice.choice([["plain"], ["devices"], ["nodes"], ["plain", "devices"]])
        for number in range(dice.randint(2, 4)):
            self.kinds[f"t{number}"] = dice.choice(kinds), dice.choice([4, 8, 8])
        self.queues = dice.choice([[], ["default"], ["red", "blue"], ["red", "blue"]])
        gpus = sum(count for _, count in self.kinds.values())
        for name in self.queues:
            limit = {"gpu": gpus - 2} if dice.random() < 0.2 else {}
            self.queue(name, quota={"gpu": gpus // len(self.queues)}, limit=limit)
        self._outdated.update(self.kinds)
        self.react()

    def _begin(self):
        self.pool.begin(self.now)

    def submit(self, name):
        dice, gpus = self.dice, self.dice.choice([1, 1, 2, 2, 3, 4, 4, 8])
        fields = {
            # Round durations make many end at the same moment.
            "duration": dice.choice([600, 1800, 3600, dice.randint(60, 7200)]),
            "queue": dice.choice(self.queues or ["default"]),
            "priority": dice.choice([0, 0, 0, 1, 2]),
            "preemptible": dice.random() < 0.5,
            "resources": {"gpu": gpus, "cpu": dice.randint(1, 6)},
        }
        kinds = {kind for kind, _ in self.kinds.values()}
        if "nodes" in kinds:
            pods = {"count": dice.randint(1, 2), "resources": {"gpu": min(gpus, NODE_GPUS)}}
            fields |= {"resources": {}, "pods": [pods]}
        elif kinds == {"devices"} and dice.random() < 0.3:
            fields["resources"]["gpu"] = dice.choice([0.25, 0.5, 0.75])
        if dice.random() < 0.1:
            fields["wait_timeout"] = dice.randint(600, 7200)
        members = dice.choice([1, 1, 1, 1, 2, 3])
        if members > 1:
            fields["gang"] = {"name": name, "size": members}
        for member in range(members):
            self.requests[f"{name}-{member}"] = fields
            self.send("workload.requested", workload=f"{name}-{member}", **fields)

    def pass_time(self, seconds):
        end = self.now + seconds * SECOND
        while (at := self._next_moment()) <= end:
            self.now = max(self.now, at)
            for name, guest in list(self.guests.items()):
                if guest.ends_at <= self.now:
                    self._leave(name)
                    self._report([guest.target], finished=[name])
            due = [key for key, timer in self._timers_by_key().items() if timer <= self.now]
            self._begin()
            self._timers(sorted(due))
            self.react()
        self.now = end

    def _timers_by_key(self):
        timers = {k: due_at(w, self.pool.policy) for k, w in self.pool.workloads.items()}
        return {key: at for key, at in timers.items() if at is not None}

    def _next_moment(self):
        ends = (guest.ends_at for guest in self.guests.values())
        return min([*ends, *self._timers_by_key().values(), self.round_at or 2**62])

    def react(self):
        """Carry out every order and report it, before each round."""
        while True:
            if self._answered < len(self.events):
                orders, self._answered = self.events[self._answered :], len(self.events)
                self._carry_out(orders)
            elif self._outdated:
                self._report(sorted(self._outdated))
                self._outdated.clear()
            elif self.round_at is not None and self.round_at <= self.now:
                self._begin()
                self._round(())
            else:
                return

    def _carry_out(self, orders):
        arriving = []
        for order in sorted(orders, key=lambda event: event.get("workload") or ""):
            name = order.get("workload")
            if order["type"] == "workload.placed":
                self.starts.setdefault(name, []).append(self.now)
                ends_at = self.now + self.requests[name]["duration"] * SECOND
                arriving.append((order, order["target"], ends_at))
            elif order["type"] == "workload.evicting":
                arriving, here = _split(arriving, name)
                ends_at = here[0][2] if here else self._leave(name).ends_at
                answer = {"type": "workload.stopped", "attempt": order["attempt"]}
                if order["to"]:
                    arriving.append((order, order["to"], ends_at))
                    answer = {"type": "workload.provisioned", "target": order["to"]}
                self.deliver(parsed(answer | {"workload": name}))
        for order, target, ends_at in arriving:
            self._arrive(order, target, ends_at)

    def _arrive(self, order, target, ends_at):
        name, nodes = order["workload"], Counter()
        asked = self.requests[name]
        size = dict(asked["resources"])
        for pods in asked.get("pods", ()):
            each = pods["resources"]["gpu"]
            size = {"gpu": each * pods["count"]}
            for _ in range(pods["count"]):
                held = self._held_on_nodes(target)
                held.update(nodes)
                fitting = [node for node in sorted(held) if held[node] + each <= NODE_GPUS]
                if not fitting:
                    raise Unbound
                nodes[max(fitting, key=held.get)] += each
        devices = order.get("devices", {}).get("gpu", [])
        self.guests[name] = Guest(target, size, devices, nodes, ends_at)
        self._outdated.add(target)

    def _leave(self, name):
        guest = self.guests.pop(name)
        self._outdated.add(guest.target)
        return guest

    def _held_on_nodes(self, target):
        held = Counter({f"n{n}": 0 for n in range(self.kinds[target][1] // NODE_GPUS)})
        for guest in self.guests.values():
            held.update(guest.nodes if guest.target == target else {})
        return held

    def _report(self, targets, **more):
        for target in targets:
            kind, gpus = self.kinds[target]
            here = {name: one for name, one in self.guests.items() if one.target == target}
            report = {
                "type": "capacity.reported",
                "target": target,
                "observed_at": to_datetime(self.now + 1),
                "capacity": {"gpu": gpus, "cpu": 16},
                "requested": sum((Counter(one.size) for one in here.values()), Counter()),
                "ready": list(here),
            }
            if kind == "devices":
                shares = Counter({str(number): 0 for number in range(gpus)})
                for one in here.values():
                    shares.update(dict.fromkeys(one.devices, min(1, one.size["gpu"])))
                report["devices"] = {"gpu": shares}
                report["details"] = {n: {"devices": {"gpu": g.devices}} for n, g in here.items()}
            elif kind == "nodes":
                nodes = _of_gpus(self._held_on_nodes(target))
                group = {"name": "g", "capacity": {"gpu": NODE_GPUS}, "nodes": nodes}
                report["node_groups"] = [group]
                report["details"] = {n: {"nodes": _of_gpus(g.nodes)} for n, g in here.items()}
            self.deliver(parsed(report | more))

    def estimates(self):
        """For the line and the nominees, all in one run."""
        self._begin()
        rows = list_line(self.index(), queries.LineRequest()).workloads
        for name in sorted(self.index().nominees.keys):
            row = row_of(self.pool, self.pool.workloads[name], Waits(self.index))
            rows.append(queries.Waiting(**row, position=None))
        line = queries.Line(time=self.pool.time, total=len(rows), workloads=rows)
        return with_estimates(line, bare_records(self.pool), lambda: lambda: False).workloads


class Unbound(Exception):
    """Billet saw a way to lay pods out that this world's simple cluster does not find."""


def _split(arriving, name):
    return (
        [one for one in arriving if one[0]["workload"] != name],
        [one for one in arriving if one[0]["workload"] == name],
    )


def _of_gpus(by_node):
    return {node: {"gpu": count} for node, count in by_node.items()}


def judge(seed):
    """Returns a tally of what was judged. Raises `WrongEstimate`."""
    try:
        return _judge(World(seed))
    except Unbound:
        return Counter({"world left out, as its pods found no nodes": 1})


def _judge(world):
    for number in range(world.dice.randint(4, 10)):
        world.react()
        world.pass_time(world.dice.choice([0, 0, 60, 300]))
        world.submit(f"j{number:02}")
    # The orders that the last request led to have yet to be carried out.
    rows, first_event = world.estimates(), len(world.events)
    earlier = Counter(event["workload"] for event in world.seen("workload.placed"))
    world.react()
    quiet_s = 0
    while quiet_s < _QUIET_S and any(world.states[r.workload]["phase"] in PLACELESS for r in rows):
        world.pass_time(600)
        quiet_s = 0 if world.guests else quiet_s + 600
    tally = Counter(
        f"estimate across {event['reason']}"
        for event in world.events[first_event:]
        if event["type"] == "workload.evicting" and rows
    )
    for row in rows:
        starts = world.starts.get(row.workload, [])[earlier[row.workload] :]
        has_expired = world.states[row.workload].get("reason") == "expired"
        real = to_datetime(starts[0]) if starts else "expires" if has_expired else "blocked"
        if (told := row.estimated_start or row.no_estimate) != real:
            raise WrongEstimate(f"{row.workload}: the estimate was {told}, and the truth {real}")
        asked = world.requests[row.workload]
        kinds = {
            "of a gang": "gang" in asked,
            "of pods": "pods" in asked,
            "of a fraction": asked["resources"].get("gpu", 1) < 1,
            "of a nominee": row.phase == "nominated",
            "of a victim": row.workload in earlier,
        }
        tally[f"estimate: {row.no_estimate or 'start'}"] += 1
        tally.update(f"estimate {kind}" for kind, applies in kinds.items() if applies and starts)
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=1000, help="how many worlds to play")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    faults, tally = 0, Counter()
    for seed in range(options.first, options.first + options.seeds):
        try:
            tally += judge(seed)
        except Exception as error:
            faults += 1
            print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
    print("judged:", ", ".join(f"{count} {kind}" for kind, count in sorted(tally.items())))
    print(f"{options.seeds} seeds from {options.first}: {faults} faults")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
