"""One pool run by the rules alone, with a clock that the test moves. It speaks the wire's JSON."""

from itertools import count

import msgspec

from billet_scheduling.agenda import Agenda
from billet_scheduling.facts.apply import apply_fact
from billet_scheduling.facts.clock_fall import bring_times_back
from billet_scheduling.facts.forgetting import forget
from billet_scheduling.facts.timers import due_at, fire_timers
from billet_scheduling.messages import parse_message
from billet_scheduling.model.time import to_datetime
from billet_scheduling.round import run_round
from billet_scheduling.state.pool import Pool

TRANSACTION_US = 1000
START_US = 1_900_000_000 * 10**6
PROVISIONING = ("workload.provisioned", "workload.refused", "workload.stopped", "probe.answered")


def parsed(message, ref=None):
    kind = message["type"]
    if kind == "capacity.reported":
        subject = f"report.test.{message['target']}"
    elif kind in PROVISIONING:
        subject = "provisioning.test"
    else:
        subject = "intent.test." + ("workload" if kind.startswith("workload.") else "config")
    return parse_message(f"billet.v1.{subject}", msgspec.json.encode(message), ref)


class Sandbox:
    """Placement runs only when it is woken, as the service does, so a missed wake-up shows."""

    def __init__(self, **policy):
        self.now = START_US
        self.pool = Pool("test")
        self.agenda = Agenda(self.pool)
        self.round_at = None
        self.events = []
        self.states = {}
        self._refs = count()
        if policy:
            self.send("pool.configured", **policy)

    def send(self, kind, /, ref=None, **fields):
        """Send one message, let the pool settle, and return the answer."""
        ref = ref or f"ref-{next(self._refs)}"
        first = len(self.events)
        self.deliver(parsed({"type": kind} | fields, ref))
        self.settle()
        (answer,) = [event for event in self.events[first:] if event.get("ref") == ref]
        return answer

    def request(self, workload, resources=None, **fields):
        return self.send("workload.requested", workload=workload, resources=resources, **fields)

    def report(self, target, capacity=None, *, age_s=0, **fields):
        observed_at = to_datetime(self.now + 1 - int(age_s * 10**6))
        return self.send(
            "capacity.reported", target=target, observed_at=observed_at, capacity=capacity, **fields
        )

    def hosts(self, **capacities):
        """Have each of these targets report, empty."""
        for target, capacity in capacities.items():
            self.report(target, capacity)

    def queue(self, name, **fields):
        return self.send("queue.configured", name=name, **fields)

    def adopt(self, workload, target, resources, **fields):
        """Put a workload on a target, where a reservation stands for it. It is preemptible."""
        return self.request(
            workload, resources, running_on=target, **{"preemptible": True} | fields
        )

    def provisioner(self, kind, workload, **fields):
        """Answer the workload's latest attempt."""
        attempt = self.states[workload.lower()]["attempt"]
        return self.send(f"workload.{kind}", workload=workload, attempt=attempt, **fields)

    def state(self, workload):
        """Its phase, with its target or the reason why it waits: `placed a`, `waiting quota`."""
        event = self.states[workload.lower()]
        return f"{event['phase']} {event['target'] or event['reason']}"

    def index(self):
        """The index as a view gets it: up to date."""
        self.agenda.refresh()
        return self.agenda.index

    def victims(self):
        """Every workload that was told to stop or to move, in order."""
        return [event["workload"] for event in self.seen("workload.evicting")]

    def seen(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def deliver(self, *messages):
        """One transaction of the service that these messages are for."""
        self._begin()
        (self._round if ".intent." in messages[0].subject else self._facts)(messages)

    def settle(self):
        for _ in range(1000):
            if self.round_at is None or self.round_at > self.now:
                return
            self._begin()
            self._round(())
        raise AssertionError("placement never comes to rest")

    def wait(self, seconds):
        """Move the clock, stopping at each deadline on the way."""
        end = self.now + int(seconds * 10**6)
        while True:
            dues = {k: due_at(w, self.pool.policy) for k, w in self.pool.workloads.items()}
            times = [at for at in (*dues.values(), self.round_at) if at is not None]
            if min(times, default=end + 1) > end:
                self.now = max(self.now, end)
                return
            self.now = max(self.now, min(times))
            self._begin()
            self._timers(sorted(k for k, at in dues.items() if at is not None and at <= self.now))
            self.settle()

    def set_clock_back(self, seconds):
        """Do what the ledger does when it finds that the clock fell."""
        fell_from, self.now = self.now, self.now - int(seconds * 10**6)
        self._begin()
        bring_times_back(self.pool, fell_from)
        self.agenda, self.round_at = Agenda(self.pool), self.now
        self.settle()

    def expire(self, workload):
        """End the retention of a released workload. Returns whether it was forgotten."""
        self._begin()
        is_forgotten = forget(self.pool, workload)
        self._commit()
        self.settle()
        return is_forgotten

    def _begin(self):
        self.now += TRANSACTION_US
        self.pool.begin(self.now)

    def _round(self, messages):
        run_round(self.agenda, messages)
        self.round_at = None
        self._commit()

    def _facts(self, messages):
        for message in messages:
            apply_fact(self.pool, message)
        self._commit()

    def _timers(self, keys):
        for key in keys:
            fire_timers(self.pool, key)
        self._commit()

    def _commit(self):
        changes = self.pool.changes
        times = [at for at in (self.round_at, changes.round_at) if at is not None]
        self.round_at = min(times, default=None)
        for event in msgspec.to_builtins(changes.events):
            self.events.append(event)
            if event["type"].startswith("workload."):
                self.states[event["workload"].lower()] = event
