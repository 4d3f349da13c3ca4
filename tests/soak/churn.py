"""A run with no faults, in which each service's memory and each table must level off.

Nothing is restarted, so a slow leak shows. The life cycles use ever new IDs, and the soak's
simulated users keep every feature at work beside them.
"""

import asyncio
import csv
import time
from collections import defaultdict

from tests.soak.levelling import Tolerance, trend
from tests.soak.life_cycles import judge
from tests.soak.life_cycles.process import LifeCycles
from tests.soak.rig import Rig
from tests.soak.run import PATIENCE_S, Soak

GROWS = "memory and tables level off"
MEMORY, ROWS, SIZE = "memory, KiB", "rows", "size, KiB"

_SHORT_RETENTIONS = {"BILLET_RELEASED_RETENTION": "30s", "BILLET_HISTORY_KEPT": "30s"}
"""By default these tables grow for 7 and 400 days."""
_EAGER_VACUUM = {"autovacuum_naptime": "5s", "autovacuum_vacuum_scale_factor": "0.02"}
"""A table's file stops growing only once Postgres reuses the room of its deleted rows."""
_TOMBSTONES_SETTLE_S = 11.5 * 60
"""Each is kept for ten minutes after its ID's retention, and no setting shortens that."""
_SAMPLE_EVERY_S = 3
_TOLERANCES = {
    MEMORY: Tolerance(0.05, 0),
    ROWS: Tolerance(0.25, 200),
    SIZE: Tolerance(0.25, 1024),
}


async def churn(folder, seed, minutes, *, nodes=1, say=print):
    """Returns the violations."""
    rig = Rig(folder, nodes=nodes, env=_SHORT_RETENTIONS)
    rig.postgres.settings |= _EAGER_VACUUM
    async with rig, Soak.running(rig, seed) as soak, LifeCycles(rig) as users:
        # The soak's checker is not asked: its users resend for longer than IDs are kept here.
        with soak.stormy():
            series = await _sample(rig, minutes * 60)
        found = await users.violations(soak.client, PATIENCE_S) + rig.crashes()
        say(judge.summary(users.journal()))
    with (folder / "samples.csv").open("w") as file:
        csv.writer(file).writerows(
            (*key, *one) for key, samples in series.items() for one in samples
        )
    return found + judge_levels(series, say)


def judge_levels(series, say):
    """Each series of samples is judged by the second half of the run. Returns the violations."""
    found = []
    say(f"{'':<22}{'':<12}{'first':>9}{'level':>9}{'one more run adds':>19}")
    for (name, unit), samples in series.items():
        run_s = samples[-1][0]
        since_s = max(run_s / 2, _TOMBSTONES_SETTLE_S if name == "tombstones" else 0)
        row = f"{name:<22}{unit:<12}{samples[0][1]:>9}"
        if late := trend(samples, since_s):
            say(f"{row}{late.level:>9.0f}{late.growth:>+19.0f}")
            if not late.is_level(_TOLERANCES[unit]):
                evidence = f"{unit}: {late.level:.0f}, and {late.growth:+.0f} a run"
                found.append((name, GROWS, evidence))
        else:
            say(f"{row}  NOT JUDGED: too few samples after {since_s / 60:.1f} minutes")
    return found


async def _sample(rig, for_s):
    """By (name, unit), the list of (seconds, value)."""
    series, began = defaultdict(list), time.monotonic()
    while (at_s := time.monotonic() - began) < for_s:
        for replica in rig.replicas:
            series[replica.name, MEMORY].append((at_s, replica.memory_bytes() // 1024))
        for table, (size, rows) in (await asyncio.to_thread(rig.tables)).items():
            series[table, ROWS].append((at_s, rows))
            series[table, SIZE].append((at_s, size // 1024))
        await asyncio.sleep(_SAMPLE_EVERY_S)
    return series
