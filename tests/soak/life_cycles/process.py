"""Runs `program.py` in a process of its own, and has it judged."""

import asyncio
import json
import os
import signal
import sys
import time

from billet_services.embedded.child import Child
from tests.soak.checks.promises import DISAGREEMENT
from tests.soak.client import NoReply
from tests.soak.life_cycles import judge, program
from tests.soak.rig import CRASHED


class LifeCycles(Child):
    def __init__(self, rig, env=None):
        super().__init__(program.POOL, rig.folder)
        self._journal_file = rig.folder / "life-cycles.jsonl"
        self._env = os.environ | {"BILLET_NATS_URL": ",".join(rig.nats_urls)} | (env or {})

    async def __aenter__(self):
        await asyncio.to_thread(self.start)
        return self

    async def __aexit__(self, *_):
        await asyncio.to_thread(self.stop)

    def launch(self):
        self._spawn([sys.executable, "-P", program.__file__, self._journal_file], env=self._env)

    def is_ready(self):
        return self._journal_file.exists() and self._journal_file.stat().st_size > 0

    def journal(self):
        *lines, _unfinished = self._journal_file.read_text().split("\n")
        return [json.loads(line) for line in lines]

    async def violations(self, client, patience_s, outage=judge.NO_OUTAGE):
        """Have the program rest, wait until nothing is amiss, and judge the history."""
        self.send_signal(signal.SIGUSR1)
        gives_up_at = time.monotonic() + patience_s
        while (found := await self._unrest(client)) and time.monotonic() < gives_up_at:  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        found += judge.history(self.journal(), outage)
        if not self.running or "ERROR" in self.log():
            found.append((CRASHED, f"see {self.log_file}"))
        return [(self.name, *violation) for violation in found]

    async def _unrest(self, client):
        try:
            stored = await client.stored_states(program.POOL)
        except NoReply as error:
            return [(DISAGREEMENT, f"no reply: {error}")]
        return list(judge.unrest(self.journal(), stored))
