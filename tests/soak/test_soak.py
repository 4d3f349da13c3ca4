import asyncio

import pytest

from tests.soak import checker
from tests.soak.breakable_rig import BreakableRig
from tests.soak.faults import left_out
from tests.soak.faults.context import until
from tests.soak.rig import WITH_BUGS, Rig
from tests.soak.run import PATIENCE_S, Soak, verdict

pytestmark = pytest.mark.timeout(400)

SHORT_RUN = (
    "kill-in-commit",
    "cut-in-commit",
    "freeze-before-publish",
    "kill-before-acknowledgement",
    "kill-postgres",
    "fill-events",
    "wipe-nats",
    "failover",
    "fill-postgres-disk",
    "postgres-clock-behind",
)
BROKEN_BY = {
    "reserves-nothing": checker.OVERBOOKED,
    "keeps-reservations": checker.LEAKED,
    "places-twice": checker.TWO_TARGETS,
    "never-wakes": checker.LEFT_WAITING,
    "stores-no-deletion": checker.LOST_REQUEST,
    "drops-events": checker.DISAGREEMENT,
    "drops-answers": checker.UNANSWERED,
    "reorders": checker.OUT_OF_ORDER,
}


async def test_a_short_soak_violates_nothing(tmp_path):
    async with (
        BreakableRig(tmp_path) as rig,
        Soak.running(rig, seed=1, longest_fault_s=1.5) as soak,
    ):
        with soak.stormy():
            await soak.strike_each(name for name in SHORT_RUN if name not in left_out(rig))
        await soak.come_to_rest()
    assert not soak.violations, verdict(soak.violations)
    assert sum(audit.checked["placements"] for audit in soak.audits.values()) > 0


async def test_the_checker_finds_each_planted_bug_and_nothing_in_a_sound_pool(tmp_path):
    rig = Rig(tmp_path, replicas=1, command=WITH_BUGS)
    async with rig, Soak.running(rig, seed=1, pools=["sound", *BROKEN_BY]) as soak:
        worlds, sound = soak.worlds.values(), soak.worlds["sound"]
        assert await until(lambda: all(len(w.record.available) == 4 for w in worlds), PATIENCE_S)
        for world in worlds:
            for workload in world.orders:
                world.set_wanted(workload, True)
        await at_rest(soak, "sound", "never-wakes")
        # Only a later report shows the room that these leave.
        for world in worlds:
            for workload in list(world.guests)[::2]:
                world.set_wanted(workload, False)
        await at_rest(soak, "sound")
        assert sound.guests
        await soak.come_to_rest(patience_s=2)
    found = {(pool, promise) for pool, promise, _ in soak.violations}
    assert found >= set(BROKEN_BY.items())
    assert not [violation for violation in soak.violations if violation[0] == "sound"]


async def at_rest(soak, *pools):
    """`never-wakes` is helped along, as any intent runs a round."""
    async with asyncio.timeout(PATIENCE_S):
        while await soak.amiss(pools):
            if "never-wakes" in pools:
                soak.worlds["never-wakes"].set_wanted("w0", True)
            await asyncio.sleep(0.5)
