"""One pool's simulated users: targets that report, a requester, a provisioner and an operator."""

import asyncio
import random
import time

from tests.soak.client import CONFIG
from tests.soak.hosts import Guest, make_hosts
from tests.soak.loads import PLAIN
from tests.soak.orders import make_orders
from tests.soak.provisioner import Provisioner
from tests.soak.requester import Requester

_TICK_S = 0.2
_REPORT_EVERY_S = 2.0


class World:
    def __init__(self, client, name, seed, load=PLAIN, api=None):
        """A load with `http` needs an `api`."""
        self.name, self.load, self.client = name, load, client
        self.record = client.record(name)
        self.is_stormy = False
        """Only then does anyone ask for anything new, or misbehave."""
        self.dice = dice = random.Random(f"{seed} {name}")
        self.guests: dict[str, Guest] = {}
        self.hosts = make_hosts(load, dice, self.guests)
        self.orders = make_orders(load, dice)
        self.probed = dice.choice(list(self.hosts)) if load.has("probes") else None
        self.draining = None
        self.requester = Requester(self)
        self._provisioner = Provisioner(self)
        self._api = api if load.has("http") else None
        self._to_configure = list(load.configuration(self.probed))
        self._configured = None
        self._report_at = dict.fromkeys(self.hosts, 0.0)
        self._late_reports = []

    async def live(self):
        if self._api:
            self._api.follow(self.record)
        while True:
            self.tick()
            await asyncio.sleep(_TICK_S)

    def tick(self):
        """No user starts before the whole configuration is in."""
        is_answered = not self._configured or self._configured.answer
        if self._to_configure:
            if is_answered:
                self._configured = self.send(CONFIG, self._to_configure.pop(0))
        elif is_answered or self._configured.body["type"] == "target.cordoned":
            self._report()
            if len(self.record.available) < len(self.hosts):
                return  # A move or a drain would be refused for a target that has not reported.
            self._provisioner.work()
            self.requester.work()
            if is_answered and self.load.has("moves"):
                self._drain()

    def by_chance(self, probability):
        return self.is_stormy and self.dice.random() < probability

    def send(self, subject, body):
        return self.client.send(self.name, subject, body)

    def send_either_way(self, subject, body, **options):
        """In a pool that uses HTTP, half of these go that way."""
        sender = self._api if self._api and self.dice.random() < 0.5 else self.client
        return sender.send(self.name, subject, body, **options)

    def _drain(self):
        """One target at a time, for a few seconds. The end of a drain leaves the pool uneven."""
        if self.by_chance(0.03 if self.draining else 0.01):
            name, begins = self.draining or self.dice.choice(list(self.hosts)), not self.draining
            self.draining = name if begins else None
            body = {"type": "target.cordoned", "name": name, "cordoned": begins, "drain": begins}
            self._configured = self.send(CONFIG, body)

    def _report(self):
        now = time.monotonic()
        due = [report for at, report in self._late_reports if at <= now]
        self._late_reports = [(at, report) for at, report in self._late_reports if at > now]
        for target in (name for name, at in self._report_at.items() if at <= now):
            self._report_at[target] = now + _REPORT_EVERY_S * self.dice.uniform(0.5, 1.5)
            self.hosts[target].bind_pods(self.dice)
            report = f"report.{{pool}}.{target}", self.hosts[target].report()
            is_late = self.by_chance(0.1)
            if is_late or self.by_chance(0.1):
                self._late_reports.append((now + self.dice.uniform(0, 5), report))
            if not is_late:
                due.append(report)
        for report in due:
            self.send_either_way(*report, insist=False)
