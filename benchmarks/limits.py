"""Each limit at its maximum, alone and in pairs, and at a tenth of it: how long does a round take?

It runs the rules alone, in this process, in batches that are cut as placement cuts them. Times are
CPU seconds. Every case tells the same story, with queues, two kinds of eviction and a drain.
"""

import asyncio
import gc
import math
import time
from functools import partial
from itertools import combinations, pairwise
from typing import NamedTuple

from billet import limits
from billet_runtime.bus.pull_consumer import BATCH_MESSAGES
from billet_runtime.process import GC_THRESHOLDS
from billet_runtime.rule_runner import paced
from billet_runtime.rule_threads import RuleThreads
from billet_scheduling.model.time import to_datetime
from billet_scheduling.round import run_round
from billet_services.placement import ROUND_S
from tests.support.sandbox import Sandbox, parsed

TARGETS = 1500


class Case(NamedTuple):
    gang: int = 8
    """Members, no two of the same size."""
    crowd: int = 100
    """Workloads on one target."""
    depth: int = 1
    resources: int = 3
    labels: int = 1
    """Labels and taints on each target, all of which each request selects and tolerates."""
    message: int = 0
    """The bytes of one report and of one request. IDs and metadata grow in proportion."""


MOST = Case(
    limits.GANG_SIZE,
    12_000,
    limits.QUEUE_DEPTH,
    limits.RESOURCE_NAMES,
    limits.ITEMS,
    limits.MESSAGE_BYTES,
)


def measure(only=()):
    """The longest round and the total of each case, and how much the total grew from a tenth."""
    results = {}
    for names in only or [*combinations(Case._fields, 1), *combinations(Case._fields, 2)]:
        tenth = Story(Case(**{name: round(getattr(MOST, name) / 10) for name in names})).play()
        whole = Story(Case(**{name: getattr(MOST, name) for name in names})).play()
        results["+".join(names)] = {
            "longest_round_s": round(max(whole.rounds_s), 2),
            "total_s": round(sum(whole.rounds_s), 1),
            "times_a_tenth": round(sum(whole.rounds_s) / sum(tenth.rounds_s), 1),
        }
    return {"longest_round_s": max(r["longest_round_s"] for r in results.values())} | results


class Story(Sandbox):
    def __init__(self, case):
        self.rounds_s = []
        self.case, self._threads = case, RuleThreads()
        self._others = {f"r{n}": 1 for n in range(case.resources - 3)}
        self._labels = {f"label{n}": "yes" for n in range(case.labels)}
        super().__init__()
        self._tell([{"type": "pool.configured", "report_ttl": "1d", "eviction_timeout": "1d"}])

    def play(self):
        gc.collect()
        gc.set_threshold(*GC_THRESHOLDS)  # As in the services.
        case = self.case
        self._set_up()
        crowd = self._ask("crowd", case.crowd, "guest", selector={"name": "crowded"})
        borrowers = self._ask("borrower", case.gang, "guest", is_gang=True)
        self._report(["crowded"], ready=crowd[::2], not_ready=crowd[1::2])
        self._expect("placed", borrowers)

        owners = self._ask("owner", case.gang, "owner", is_gang=True)
        self._expect("nominated", owners)
        attempts = ({"workload": n, "attempt": self.states[n]["attempt"]} for n in borrowers)
        self._tell([{"type": "workload.stopped"} | attempt for attempt in attempts])
        self._expect("placed", owners)

        whole = {"cpu": case.crowd // 2}
        urgent = self._ask("urgent", 1, "guest", priority=1, resources=whole)
        urgent += self._ask("first", 1, "owner", priority=1, resources={"gpu": 1})
        self._expect("nominated", urgent)

        self._tell([{"type": "target.cordoned", "name": "crowded", "drain": True}])
        everyone = [*urgent, *crowd, *owners, *borrowers]
        self._tell([{"type": "workload.deleted", "workload": name} for name in everyone])
        self._report(["crowded"])
        self._expect("released", everyone)
        return self

    def _set_up(self):
        case, queues = self.case, []
        for leaf, gpus in (("owner", case.gang), ("guest", 0)):
            names = [None, *(f"{leaf}-{level}" for level in range(1, case.depth)), leaf]
            quota = {"gpu": gpus} | dict.fromkeys(self._others, gpus)
            queues += [
                {"type": "queue.configured", "name": name, "parent": parent, "quota": quota}
                for parent, name in pairwise(names)
            ]
        self._tell(queues)
        names = [f"t{n}" for n in range(TARGETS)]
        taints = list(self._labels)
        self._tell([{"type": "target.configured", "name": n, "taints": taints} for n in names])
        self._report([*names, "crowded"])
        if case.message:
            values = self._filling("value")
            self._tell([self._request("large", "guest", {}, avoid={"label0": values})])
            self._report(["t0"], ready=self._filling("stranger"))

    def _filling(self, prefix):
        """Names that take up nearly all of a message."""
        return [f"{prefix}-{n:023d}"[-24:] for n in range(max(0, self.case.message - 12_000) // 27)]

    def _report(self, names, **lists):
        observed_at, reports = to_datetime(self.now + 1), []
        for name in names:
            if name == "crowded":
                capacity = {"cpu": self.case.crowd}
            else:
                capacity = {"gpu": len(range(int(name[1:]), self.case.gang, TARGETS))}
            capacity |= {"memory": "900Ti"} | dict.fromkeys(self._others, 100_000)
            requested = {"cpu": len(lists.get("ready", ()))} if name == "crowded" else {}
            report = {"type": "capacity.reported", "target": name, "observed_at": observed_at}
            figures = {"capacity": capacity, "requested": requested, "labels": self._labels}
            reports.append(report | figures | lists)
        self._tell(reports)

    def _ask(self, prefix, count, queue, *, is_gang=False, **fields):
        share = self.case.message / MOST.message
        padding = "x" * int(share * (limits.WORKLOAD_ID_LENGTH - 16)) if is_gang else ""
        names = [f"{prefix}-{n}{padding}" for n in range(count)]
        fields["metadata"] = {"note": "x" * int(share * (limits.METADATA_BYTES - 16))}
        if is_gang:
            fields["gang"] = {"name": prefix, "size": count}
        scarce = {"gpu" if is_gang else "cpu": 1}
        sizes = (scarce | {"memory": f"{n + 1}Mi"} | self._others for n in range(count))
        self._tell(
            [self._request(n, queue, s, **fields) for n, s in zip(names, sizes, strict=True)]
        )
        return names

    def _request(self, name, queue, size, *, selector=(), **fields):
        labels = dict([*dict(selector).items(), *self._labels.items()][: limits.ITEMS])
        request = {"type": "workload.requested", "workload": name, "resources": size}
        terms = {"queue": queue, "preemptible": True, "tolerations": list(self._labels)}
        return request | terms | {"selector": labels} | fields

    def _tell(self, messages):
        for start in range(0, len(messages), BATCH_MESSAGES):
            self.deliver(*map(parsed, messages[start : start + BATCH_MESSAGES]))
        self.settle()
        assert not self.seen("input.rejected")[:1]
        self.events.clear()

    def _expect(self, phase, names):
        found = {self.states[name]["phase"] for name in names}
        assert found == {phase}, f"in {self.case}, {names[0][:12]} and the rest are {found}"

    async def _hurry(self, used_s):
        if used_s >= ROUND_S:
            self.agenda.cut_short()

    def _round(self, messages):
        left = list(messages)
        while True:
            began, taken = time.process_time(), []
            rule = partial(
                run_round, self.agenda, paced(left, taken, ROUND_S, self.agenda.cut_short)
            )
            asyncio.run(self._threads.run(rule, limit_s=math.inf, each_tick=self._hurry))
            self.rounds_s.append(time.process_time() - began)
            self.round_at = None
            self._commit()
            if not (left := left[len(taken) :]):
                return
            self._begin()
