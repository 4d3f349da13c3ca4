"""Whole life cycles in a pool that is full, has queues, and churns.

A workload is requested, placed, provisioned, listed by a report, deleted, and dropped from a
report. Each deletion is followed by a new request, so the fleet stays full and the line stays long.
"""

import asyncio
import random
import time
from collections import Counter, deque
from dataclasses import dataclass

import msgspec
import nats
from nats.aio.msg import Msg

from benchmarks.processes import cpu_s_by_process
from benchmarks.replay import CONFIG, WORKLOAD
from tests.support.servers import Deployment
from tests.support.wire import Json, Pool, timestamp

TARGETS = 1500
CAPACITY = (32_000, 131_072)
"""Millicores and MiB of each target."""
MEAN_CPU = 4_000
TEAMS, TEAMS_IN_AN_ORG = 50, 10
REPORT_EVERY_S = 3.0
MOST_UNANSWERED = 500
WARM_UP_S, MEASURED_S = 8.0, 20.0
PROVISIONING = "provisioning.{pool}"

Size = tuple[int, int]


@dataclass(frozen=True)
class Load:
    shapes: int | None
    """How many sizes to draw from. With None, each workload has its own."""
    backlog: int
    """How many workloads are asked for beyond the fleet's CPU."""


LOADS = {"steady": Load(shapes=20, backlog=1000), "backlog": Load(shapes=None, backlog=10_000)}


def quantities(size: Size | list[int]) -> Json:
    return {"cpu": f"{size[0]}m", "memory": f"{size[1]}Mi"}


class World(Pool):
    """The requester, the provisioner and every target's agent. It knows what really runs."""

    def __init__(self, connection: nats.NATS, load: Load) -> None:
        super().__init__(connection)
        self.dice = random.Random(1)
        self.shapes = [self.new_size() for _ in range(load.shapes or 0)]
        self.guests: dict[str, set[str]] = {f"t-{n}": set() for n in range(TARGETS)}
        self.used = {name: [0, 0] for name in self.guests}
        self.next_to_report = deque(self.guests)
        self.sizes: dict[str, Size] = {}
        self.homes: dict[str, tuple[int, str]] = {}
        self.running: deque[str] = deque()
        self.unanswered: dict[str, dict[str, float]] = {"request": {}, "report": {}}
        self.delays_s: dict[str, list[float]] = {"request": [], "report": []}
        self.counts: Counter[str] = Counter()
        self.faults: Counter[str] = Counter()
        self.outbox: list[tuple[str, Json]] = []

    def new_size(self) -> Size:
        cpu = self.dice.randrange(MEAN_CPU // 4, MEAN_CPU * 7 // 4)
        return cpu, cpu * self.dice.randrange(2_000, 5_000) // 1_000

    def configure(self) -> None:
        """The teams' quotas come to 80% of the fleet."""
        orgs, share = (
            TEAMS // TEAMS_IN_AN_ORG,
            [has * TARGETS * 8 // 10 // TEAMS for has in CAPACITY],
        )
        of_an_org = quantities([amount * TEAMS_IN_AN_ORG for amount in share])
        queues = [{"name": f"org-{n}", "quota": of_an_org} for n in range(orgs)] + [
            {"name": f"team-{n}", "parent": f"org-{n % orgs}", "quota": quantities(share)}
            for n in range(TEAMS)
        ]
        self.outbox += [(CONFIG, {"type": "queue.configured"} | queue) for queue in queues]

    def request(self) -> None:
        self.counts["requested"] += 1
        name = f"w-{self.counts['requested']}"
        self.sizes[name] = size = self.dice.choice(self.shapes) if self.shapes else self.new_size()
        body = {"type": "workload.requested", "workload": name, "resources": quantities(size)}
        body |= {"queue": f"team-{self.dice.randrange(TEAMS)}", "preemptible": True}
        self.unanswered["request"][name] = time.monotonic()
        self.outbox.append((WORKLOAD, body))

    def report_next(self) -> None:
        self.next_to_report.rotate(-1)
        target = self.next_to_report[0]
        body = {
            "type": "capacity.reported",
            "observed_at": timestamp(),
            "capacity": quantities(CAPACITY),
            "requested": quantities(self.used[target]),
            "ready": list(self.guests[target]),
        }
        self.unanswered["report"].setdefault(target, time.monotonic())
        self.outbox.append(("report.{pool}." + target, body))

    def create(self, name: str, attempt: int, target: str) -> None:
        if name in self.homes or name not in self.sizes:
            was = self.homes.get(name)
            self.faults["placed twice"] += bool(was and was[0] == attempt and was[1] != target)
            return
        self.homes[name] = attempt, target
        self.guests[target].add(name)
        self.count_use(name, target, 1)
        body = {"workload": name, "target": target, "attempt": attempt}
        self.outbox.append((PROVISIONING, {"type": "workload.provisioned"} | body))

    def destroy(self, name: str) -> int:
        attempt, target = self.homes.pop(name)
        self.guests[target].remove(name)
        self.count_use(name, target, -1)
        return attempt

    def count_use(self, name: str, target: str, sign: int) -> None:
        for at, amount in enumerate(self.sizes[name]):
            self.used[target][at] += sign * amount
            self.faults["overbooked"] += self.used[target][at] > CAPACITY[at]

    def replace_running(self) -> None:
        while self.running and len(self.unanswered["request"]) < MOST_UNANSWERED:
            if (name := self.running.popleft()) in self.homes:
                self.destroy(name)
                del self.sizes[name]
                self.outbox.append((WORKLOAD, {"type": "workload.deleted", "workload": name}))
                self.request()

    async def on_message(self, message: Msg) -> None:
        event = msgspec.json.decode(message.data)
        kind, name = event["type"], event.get("workload")
        self.counts[kind] += 1
        self.note_answer("request", name)
        if kind == "capacity.updated":
            self.note_answer("report", event["target"])
        elif kind == "workload.placed":
            self.create(name, event["attempt"], event["target"])
        elif kind == "workload.running":
            self.running.append(name)
        elif kind == "workload.evicting" and name in self.homes:
            body = {"type": "workload.stopped", "workload": name, "attempt": self.destroy(name)}
            self.outbox.append((PROVISIONING, body))
        elif kind == "input.rejected" and event["reason"] != "outdated":
            self.faults["rejected"] += 1

    def note_answer(self, kind: str, name: str | None) -> None:
        if name in self.unanswered[kind]:
            self.delays_s[kind].append(time.monotonic() - self.unanswered[kind].pop(name))

    async def flush(self) -> None:
        messages, self.outbox = self.outbox, []
        for template, body in messages:
            await self.connection.publish(self.subject(template), msgspec.json.encode(body))
        await asyncio.sleep(0.01)

    async def live_for(self, seconds: float) -> None:
        """The reports are spread evenly over their period."""
        start, reported = time.monotonic(), 0
        while (elapsed_s := time.monotonic() - start) < seconds:
            due = int(elapsed_s * TARGETS / REPORT_EVERY_S)
            for _ in range(min(due - reported, TARGETS)):
                self.report_next()
            reported = due
            self.replace_running()
            await self.flush()

    async def fill(self, backlog: int) -> None:
        self.configure()
        for _ in range(TARGETS):
            self.report_next()
        queues = TEAMS + TEAMS // TEAMS_IN_AN_ORG
        async with asyncio.timeout(180):
            while self.unanswered["report"] or self.counts["config.applied"] < queues:
                await self.flush()
            for _ in range(TARGETS * CAPACITY[0] // MEAN_CPU + backlog):
                self.request()
            while len(self.unanswered["request"]) > MOST_UNANSWERED:
                await self.live_for(1)


async def measure(billet: Deployment, load: Load) -> Json:
    """Raises if a target was overbooked, a workload placed twice or a message rejected."""
    async with await nats.connect(billet.nats_url) as connection:
        world = World(connection, load)
        await connection.subscribe(world.subject("event.{pool}.>"), cb=world.on_message)
        await world.fill(load.backlog)
        await world.live_for(WARM_UP_S)
        counts, cpu_s, start = world.counts.copy(), cpu_s_by_process(billet), time.monotonic()
        world.delays_s = {"request": [], "report": []}
        await world.live_for(MEASURED_S)
        seconds, cycles = time.monotonic() - start, (world.counts - counts)["workload.released"]
        cpu_s = {name: now - cpu_s[name] for name, now in cpu_s_by_process(billet).items()}
    assert not +world.faults, dict(+world.faults)
    return {
        "cycles_per_s": round(cycles / seconds),
        "placement_cpu_ms": round(1000 * cpu_s["placement-0"] / max(cycles, 1), 2),
        "all_cpu_ms": round(1000 * sum(cpu_s.values()) / max(cycles, 1), 2),
        "waiting": len(world.sizes) - len(world.homes),
    } | {
        f"{kind}_p99_s": round(sorted(delays_s)[int(0.99 * len(delays_s))], 2)
        for kind, delays_s in world.delays_s.items()
        if delays_s
    }
