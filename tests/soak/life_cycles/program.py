"""A user's program, which takes workloads through their whole lives with the `billet` package.

    python program.py JOURNAL

It uses only what release a5f9ab5 has, so it runs on that release's package as well as on today's.
It is one pool's requester, provisioner and agents, and writes all that it sees to the journal, a
JSON object a line. On SIGUSR1 it stops requesting and releasing, and goes on with the rest.
"""

import asyncio
import itertools
import json
import logging
import random
import signal
import sys
import time
from collections import defaultdict
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import billet

POOL = "life-cycles"
TARGETS = [f"t{number}" for number in range(6)]
CAPACITY_CPU = 24

_REQUESTERS = 80
"""Each has one workload at a time. Together they ask for more than the targets have."""
_LASTING = 8
"""This many of them never release their first workload."""


def cpu_of(workload):
    return int(workload.rpartition("-")[2])


class Program:
    def __init__(self, client, journal):
        self.is_resting = False
        self._client = client
        self._journal = journal
        self._guests = {}
        self._created = defaultdict(asyncio.Event)
        self._refs = itertools.count()

    async def run(self):
        async with self._client.events("workload.*") as events, asyncio.TaskGroup() as tasks:
            tasks.create_task(billet.provision(self._client, create=self._create))
            tasks.create_task(self._ask())
            for target in TARGETS:
                tasks.create_task(self._report(target))
            for number in range(_REQUESTERS):
                tasks.create_task(self._request(number))
            async for event in events:
                self._write_state("event", event)

    async def _request(self, requester):
        dice, workload = random.Random(requester), None
        for number in itertools.count():
            if not workload or dice.random() < 0.7:  # Otherwise the released ID is used again.
                workload = f"job-{requester}-{number}-cpu-{dice.randint(1, 4)}"
            size = {"cpu": cpu_of(workload)}
            await self._call("place", partial(self._client.place, workload, size), workload)
            await self._created[workload].wait()
            await asyncio.sleep(dice.uniform(0.2, 2))
            if self.is_resting or requester < _LASTING:
                return
            del self._guests[workload], self._created[workload]
            self._write("destroyed", workload=workload)
            await self._call("release", partial(self._client.release, workload), workload)
            if self.is_resting:
                return

    async def _call(self, name, call, workload):
        """With one ref for every try, as the docs advise."""
        self._write("call", name=name, workload=workload)
        ref = f"r{next(self._refs)}"
        while not (state := await self._unless_it_fails(call(ref=ref))):  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        self._write_state("answer", state)

    async def _create(self, event):
        self._write_state("created", event)
        self._guests[event.workload] = event.target
        self._created[event.workload].set()

    async def _report(self, target):
        while True:
            here = [workload for workload, on in self._guests.items() if on == target]
            report = billet.CapacityReported(
                observed_at=datetime.now(UTC),
                capacity={"cpu": CAPACITY_CPU},
                requested={"cpu": sum(map(cpu_of, here))},
                ready=here,
            )
            await self._unless_it_fails(self._client.report(target, report))
            await asyncio.sleep(0.5)

    async def _ask(self):
        client = self._client
        for query in itertools.cycle([client.summary, client.targets, client.line, client.queues]):
            await asyncio.sleep(0.5)
            await self._unless_it_fails(query())

    async def _unless_it_fails(self, call):
        try:
            return await call
        except billet.BilletError as error:
            kind = error.reason if isinstance(error, billet.Rejected) else type(error).__name__
            self._write("error", type=kind, message=str(error))

    def _write_state(self, kind, state):
        fields = ("workload", "seq", "phase", "attempt", "target")
        self._write(kind, **{field: getattr(state, field) for field in fields})

    def _write(self, kind, **fields):
        print(json.dumps({"kind": kind, "at": time.time()} | fields), file=self._journal)


async def main(journal):
    async with billet.connect(pool=POOL) as client:
        program = Program(client, journal)
        rest = partial(setattr, program, "is_resting", True)
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, rest)
        await program.run()


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    print(f"using {Path(billet.__file__).parent}", flush=True)
    with Path(sys.argv[1]).open("w", buffering=1) as journal:
        asyncio.run(main(journal))
