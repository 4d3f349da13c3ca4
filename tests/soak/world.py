"""One pool's simulated users: targets that report, a requester, and a provisioner."""

import asyncio
import random
import time
from dataclasses import dataclass, field

from tests.soak.client import CONFIG, PROVISIONING, WORKLOAD, SentMessage
from tests.support.wire import timestamp

RESOURCES = ("cpu", "memory")
POLICY = {
    "type": "pool.configured",
    "report_ttl": "90s",
    "provision_timeout": "10s",
    "lost_after": "5s",
    "retry_after": "2s",
    "eviction_timeout": "10s",
}

_TICK_S = 0.2
_REPORT_EVERY_S = 2.0
_TARGETS = 4
_IDS = 60
"""They are used again and again, and those in use ask for more than the targets have."""


@dataclass
class Order:
    """What the requester wants of one ID."""

    request: dict
    is_wanted: bool = False
    sent_messages: list[SentMessage] = field(default_factory=list)


@dataclass
class Guest:
    """What really runs."""

    attempt: int
    target: str
    ready_at: float


class World:
    def __init__(self, client, name, seed):
        self.name = name
        self.record = client.record(name)
        self.is_stormy = False
        """Only then does anyone ask for anything new, or misbehave."""
        self._client = client
        self._dice = dice = random.Random(f"{seed} {name}")
        self.capacity = {
            f"t{n}": {"cpu": dice.randint(12, 24), "memory": dice.randint(24, 48) * 2**30}
            for n in range(_TARGETS)
        }
        self.orders = {f"w{n}": Order(self._a_request(f"w{n}")) for n in range(_IDS)}
        self.guests: dict[str, Guest] = {}
        self._said: dict[str, SentMessage] = {}
        self._report_at = dict.fromkeys(self.capacity, 0.0)
        self._late_reports = []

    def size_of(self, workload):
        return self.orders[workload].request["resources"]

    def free_on(self, target):
        sizes = [self.size_of(w) for w, guest in self.guests.items() if guest.target == target]
        return {r: self.capacity[target][r] - sum(size[r] for size in sizes) for r in RESOURCES}

    async def live(self):
        configured = self._send(CONFIG, POLICY)
        while True:
            await asyncio.sleep(_TICK_S)
            if configured.answer:
                self._report()
                self._provision()
                if self.is_stormy:
                    self._request()

    def _send(self, subject, body, **options):
        return self._client.send(self.name, subject, body, **options)

    def _by_chance(self, probability):
        return self.is_stormy and self._dice.random() < probability

    def _a_request(self, workload):
        priority = self._dice.choice([0, 0, 1, 2])
        size = {"cpu": self._dice.randint(1, 5), "memory": self._dice.randint(1, 10) * 2**30}
        return {
            "type": "workload.requested",
            "workload": workload,
            "resources": size,
            "priority": priority,
            "preemptible": priority < 2 and self._dice.random() < 0.7,
        }

    def _request(self):
        count = 25 if self._by_chance(0.01) else int(self._by_chance(0.4))
        for workload in self._dice.sample(list(self.orders), count):
            order = self.orders[workload]
            if order.sent_messages and not order.sent_messages[-1].answer:
                continue
            if order.sent_messages and self._by_chance(0.2):
                # Even a request from before its deletion, or a deletion from before its request.
                self._client.repeat(self._dice.choice(order.sent_messages))
            else:
                self.set_wanted(workload, not order.is_wanted)

    def set_wanted(self, workload, is_wanted):
        order = self.orders[workload]
        body = order.request if is_wanted else {"type": "workload.deleted", "workload": workload}
        order.is_wanted = is_wanted
        order.sent_messages = [*order.sent_messages[-2:], self._send(WORKLOAD, body)]

    def _report(self):
        now = time.monotonic()
        due = [report for at, report in self._late_reports if at <= now]
        self._late_reports = [(at, report) for at, report in self._late_reports if at > now]
        for target in (name for name, at in self._report_at.items() if at <= now):
            self._report_at[target] = now + _REPORT_EVERY_S * self._dice.uniform(0.5, 1.5)
            report = f"report.{{pool}}.{target}", self._observe(target, now)
            is_late = self._by_chance(0.1)
            if is_late or self._by_chance(0.1):
                self._late_reports.append((now + self._dice.uniform(0, 5), report))
            if not is_late:
                due.append(report)
        for report in due:
            self._send(*report, insist=False)

    def _observe(self, target, now):
        here = {w: guest for w, guest in self.guests.items() if guest.target == target}
        ready = [w for w, guest in here.items() if guest.ready_at <= now]
        # One that is starting has taken its cpu, and not yet its memory.
        counted = {w: {"cpu": self.size_of(w)["cpu"]} for w in here if w not in ready}
        shown = [*map(self.size_of, ready), *counted.values()]
        return {
            "type": "capacity.reported",
            "observed_at": timestamp(),
            "capacity": self.capacity[target],
            "requested": {r: sum(size.get(r, 0) for size in shown) for r in RESOURCES},
            "ready": ready,
            "not_ready": list(counted),
            "counted": counted,
        }

    def _provision(self):
        for workload, state in self.record.states.items():
            is_waiting_for_answer = workload in self._said and not self._said[workload].answer
            if is_waiting_for_answer or self._by_chance(0.7):
                continue
            if body := self._reconcile(workload, state):
                body |= {"workload": workload, "attempt": state["attempt"]}
                self._said[workload] = self._send(PROVISIONING, body)

    def _reconcile(self, workload, state):
        """Bring what runs into line with Billet's word, and return what to tell it."""
        phase, guest = state["phase"], self.guests.get(workload)
        if phase in ("placed", "running"):
            if guest and guest.attempt == state["attempt"]:
                is_agreed = guest.target == state["target"]
                return not is_agreed and {"type": "workload.provisioned", "target": guest.target}
            if state["type"] == "workload.placed" and self._by_chance(0.1):
                return {"type": "workload.refused", "message": "not here"}
            drifts = self._by_chance(0.1)
            target = self._dice.choice(list(self.capacity)) if drifts else state["target"]
            ready_at = time.monotonic() + self._dice.uniform(0, 3)
            self.guests[workload] = Guest(state["attempt"], target, ready_at)
            return {"type": "workload.provisioned", "target": target}
        if phase == "evicting" and self._by_chance(0.15):
            return {"type": "workload.refused", "message": "not now"}
        self.guests.pop(workload, None)
        return {"type": "workload.stopped"} if phase in ("evicting", "lost") else None
