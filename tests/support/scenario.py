"""Plays the stories in tests/scenarios against a running Billet, each in a pool of its own.

The steps are described in tests/scenarios/README.md.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import yaml

from tests.support.wire import Json, Pool, amount, new_pool, timestamp

FOLDER = Path(__file__).parents[1] / "scenarios"
PATIENCE_S = 20.0
HOLD_S = 0.4
SETTLED_S = 2.0
CONFIG = "intent.{pool}.config"
WORKLOAD = "intent.{pool}.workload"
PROVISIONING = "provisioning.{pool}"
PLAIN_STEPS = {
    "pool": (CONFIG, "pool.configured"),
    "pause": (CONFIG, "pool.paused"),
    "target": (CONFIG, "target.configured"),
    "cordon": (CONFIG, "target.cordoned"),
    "queue": (CONFIG, "queue.configured"),
    "remove_target": (CONFIG, "target.removed"),
    "remove_queue": (CONFIG, "queue.removed"),
    "remove_pool": (CONFIG, "pool.removed"),
    "fail_target": (CONFIG, "target.failed"),
    "resize": (WORKLOAD, "workload.resize_requested"),
    "move": (WORKLOAD, "workload.move_requested"),
    "provisioned": (PROVISIONING, "workload.provisioned"),
    "refused": (PROVISIONING, "workload.refused"),
    "stopped": (PROVISIONING, "workload.stopped"),
    "answer": (PROVISIONING, "probe.answered"),
}


class Unmet(Exception):
    """Billet did not do what the scenario expects."""


def matches(event: Json, pattern: Json) -> bool:
    for field, want in pattern.items():
        got = event.get(field)
        if field in ("resources", "available"):
            ok = all(amount((got or {}).get(name, 0)) == amount(q) for name, q in want.items())
        elif field == "message":
            ok = want in (got or "")
        else:
            ok = got == want
        if not ok:
            return False
    return True


def state_pattern(text: str) -> Json:
    """Read `placed mc-1`, `waiting quota` or a bare phase."""
    phase, _, rest = text.partition(" ")
    return {"phase": phase} | ({"reason" if phase == "waiting" else "target": rest} if rest else {})


def brief(event: Json | None) -> str:
    fields = ("phase", "target", "reason", "detail")
    return " ".join(str(event[f]) for f in fields if event.get(f)) if event else "no event"


def expand(request: Json) -> list[Json]:
    body = {k: v for k, v in request.items() if k != "count"}
    if "count" not in request:
        return [body]
    return [body | {"workload": f"{body['workload']}-{n}"} for n in range(request["count"])]


class Scenario:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.capacity: dict[str, Json] = {}
        self.sizes: dict[str, Json] = {}
        self.homes: dict[str, str] = {}
        self.stopped: set[tuple[str, int]] = set()

    async def step(self, verb: str, argument: Any) -> None:
        if verb in PLAIN_STEPS:
            subject, kind = PLAIN_STEPS[verb]
            await self.send(subject, {"type": kind} | argument | self.attempt(verb, argument))
        else:
            await getattr(self, f"do_{verb}")(argument)

    def attempts(self, workload: str) -> list[int]:
        events = [e for e in self.pool.events.values() if e["type"].startswith("workload.")]
        return sorted(
            {e["attempt"] for e in events if e["workload"].lower() == workload.lower()} - {0}
        )

    def attempt(self, verb: str, argument: Json) -> Json:
        """The number behind `attempt: latest` or `previous`."""
        which = argument.get("attempt", "latest" if verb in ("refused", "stopped") else None)
        if which is None:
            return {}
        known = [0, 0, *self.attempts(argument["workload"])]
        return {"attempt": known[{"latest": -1, "previous": -2}[which]]}

    async def send(self, subject: str, body: Json | bytes) -> None:
        """Send one message and wait for its outcome, so that steps take effect in order."""
        pool = self.pool
        ref = await pool.send(subject, body)
        if not await pool.until(lambda: ref in pool.answers, PATIENCE_S):
            raise Unmet("the message got no answer")
        if not await pool.until(lambda: not pool.queued, PATIENCE_S):
            raise Unmet(f"still queued: {', '.join(sorted(pool.queued))}")

    async def check(self, faults: Callable[[], list[str]]) -> None:
        """Wait for the faults to clear, then see that they stay clear."""
        if await self.pool.until(lambda: not faults(), PATIENCE_S):
            await asyncio.sleep(HOLD_S)
        if found := faults():
            raise Unmet("; ".join(found))

    async def do_raw(self, raw: Json) -> None:
        await self.send(raw["subject"], raw["body"].encode())

    async def do_report(self, report: Json) -> None:
        body = {k: v for k, v in report.items() if k not in ("target", "age")}
        head = {"type": "capacity.reported", "observed_at": timestamp(report.get("age", 0))}
        await self.send("report.{pool}." + report["target"], head | body)

    async def do_request(self, request: Json) -> None:
        bodies = [{"type": "workload.requested"} | body for body in expand(request)]
        self.sizes |= {body["workload"].lower(): body.get("resources") or {} for body in bodies}
        await asyncio.gather(*(self.send(WORKLOAD, body) for body in bodies))

    async def do_delete(self, workload: str) -> None:
        await self.send(WORKLOAD, {"type": "workload.deleted", "workload": workload})

    async def do_wait(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def do_hosts(self, hosts: dict[str, Json]) -> None:
        self.capacity |= hosts
        for host in hosts:
            await self.report_host(host)

    async def do_run(self, request: Json) -> None:
        for body in expand(request):
            await self.do_request(body)
            self.homes[body["workload"].lower()] = body["running_on"]
        await self.report_host(request["running_on"])

    async def do_finish(self, workload: str) -> None:
        host = self.homes.pop(workload)
        await self.do_delete(workload)
        await self.report_host(host)

    def orders(self) -> tuple[list[tuple[str, Json]], list[tuple[str, Json]]]:
        """What the provisioner has yet to start, and to stop."""
        states = self.pool.states.items()
        starts = [(w, e) for w, e in states if e["phase"] == "placed" and w not in self.homes]
        stops = [(w, e) for w, e in states if e["phase"] == "evicting"]
        return starts, [(w, e) for w, e in stops if (w, e["attempt"]) not in self.stopped]

    async def do_settle(self, _: None) -> None:
        for _round in range(12):
            # A report is answered before placement has acted on it, so a short silence is no proof.
            if not await self.pool.until(lambda: any(self.orders()), SETTLED_S):
                return
            await self.pool.quiet(HOLD_S)
            starts, stops = self.orders()
            for workload, event in starts:
                self.homes[workload] = event["target"]
                self.require_room(event["target"])
            for workload, event in stops:
                self.homes.pop(workload, None)  # It may be evicted before it was ever started.
                self.stopped.add((workload, event["attempt"]))
                await self.step("stopped", {"workload": workload})
            for host in sorted({event["target"] for _, event in starts + stops}):
                await self.report_host(host)
        raise Unmet("the pool does not settle")

    def load(self, host: str) -> Json:
        guests = [self.sizes[w] for w, home in self.homes.items() if home == host]
        return {r: sum(amount(g.get(r, 0)) for g in guests) for r in self.capacity[host]}

    def require_room(self, host: str) -> None:
        for resource, used in self.load(host).items():
            if used > amount(self.capacity[host][resource]):
                raise Unmet(f"{host} is overbooked in {resource}")

    async def report_host(self, host: str) -> None:
        ready = [w for w, home in self.homes.items() if home == host]
        requested = {r: f"{int(used * 1000)}m" for r, used in self.load(host).items()}
        totals = {"capacity": self.capacity[host], "requested": requested}
        await self.do_report({"target": host, "ready": ready} | totals)

    async def do_expect(self, wanted: dict[str, str | Json]) -> None:
        def faults() -> list[str]:
            return [
                f"{workload} is {brief(state)}"
                for workload, want in wanted.items()
                if not (state := self.pool.states.get(workload.lower()))
                or not matches(
                    state | {"attempts": len(self.attempts(workload))},
                    state_pattern(want) if isinstance(want, str) else want,
                )
            ]

        await self.check(faults)

    async def do_tally(self, wanted: dict[str, int]) -> None:
        def count(line: str) -> int:
            glob, state = line.split(" ", 1)
            pattern = state_pattern(state)
            return sum(
                fnmatch(w, glob) and matches(e, pattern) for w, e in self.pool.states.items()
            )

        await self.check(lambda: [f"{k}: {count(k)}" for k, n in wanted.items() if count(k) != n])

    async def do_saw(self, wanted: Json) -> None:
        pattern = {k: v for k, v in wanted.items() if k != "times"}

        def faults() -> list[str]:
            seen = sum(matches(event, pattern) for event in self.pool.events.values())
            return [] if seen == wanted.get("times", max(seen, 1)) else [f"seen {seen} times"]

        await self.check(faults)

    async def do_agree(self, _: None) -> None:
        """What is stored matches what the events told."""
        fields = ("phase", "target", "attempt")
        for _try in range(10):
            stored = await self.pool.stored_states()
            differing = [
                workload
                for workload, told in self.pool.states.items()
                if told["phase"] != "released" or workload in stored
                if any(stored.get(workload, {}).get(f) != told.get(f) for f in fields)
            ]
            if not differing:
                return
            await asyncio.sleep(HOLD_S)
        raise Unmet(f"the workloads query disagrees with the events on {', '.join(differing)}")


@dataclass
class Outcome:
    pool: str
    events: list[Json]  # As they came off the wire, in `seq` order.
    fault: str | None


def load_scenarios() -> dict[str, Json]:
    """Every scenario, by `file: name`."""
    return {
        f"{file.stem}: {scenario['name']}": scenario
        for file in sorted(FOLDER.glob("*.yaml"))
        for scenario in yaml.safe_load(file.read_text())
    }


async def play(url: str, scenario: Json) -> Outcome:
    async with new_pool(url) as pool:
        runner, fault = Scenario(pool), None
        for number, step in enumerate([*scenario["steps"], {"agree": None}], 1):
            ((verb, argument),) = step.items()
            try:
                await runner.step(verb, argument)
            except Exception as error:  # Any failure is this scenario's alone.
                fault = f"pool {pool.name}, step {number}: {step}\n{error!r}"
                break
        return Outcome(pool.name, [pool.events[seq] for seq in sorted(pool.events)], fault)


async def play_all(url: str, scenarios: dict[str, Json], jobs: int = 10) -> dict[str, Outcome]:
    slots = asyncio.Semaphore(jobs)

    async def in_turn(scenario: Json) -> Outcome:
        async with slots:
            return await play(url, scenario)

    outcomes = await asyncio.gather(*map(in_turn, scenarios.values()))
    return dict(zip(scenarios, outcomes, strict=True))
