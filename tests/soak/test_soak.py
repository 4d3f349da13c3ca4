import asyncio

import pytest

from tests.soak.breakable_rig import BreakableRig
from tests.soak.checks import promises
from tests.soak.faults import left_out
from tests.soak.faults.context import until
from tests.soak.loads import PLAIN, Load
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
    "reserves-nothing": promises.OVERBOOKED,
    "keeps-reservations": promises.LEAKED,
    "places-twice": promises.TWO_TARGETS,
    "never-wakes": promises.LEFT_WAITING,
    "stores-no-deletion": promises.LOST_REQUEST,
    "drops-events": promises.DISAGREEMENT,
    "drops-answers": promises.UNANSWERED,
    "reorders": promises.OUT_OF_ORDER,
    "forgets-devices": promises.ADRIFT,
    "ignores-queues": promises.OVER_QUOTA,
    "ends-no-stay": promises.WRONG_HISTORY,
    "says-yes-unasked": promises.LOST_REQUEST,
}
FEATURE_OF = {
    "forgets-devices": "devices",
    "ignores-queues": "queues",
    "ends-no-stay": "history",
    "says-yes-unasked": "http",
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
    assert soak.checked["placements"] > 0


async def test_the_checker_finds_each_planted_bug_and_nothing_in_a_sound_pool(tmp_path):
    rig = Rig(tmp_path, replicas=1, command=WITH_BUGS)
    pools = dict.fromkeys(["sound", *BROKEN_BY], PLAIN)
    pools |= {name: Load(frozenset([feature])) for name, feature in FEATURE_OF.items()}
    async with rig, Soak.running(rig, seed=1, pools=pools) as soak:
        worlds, sound = soak.worlds.values(), soak.worlds["sound"]
        assert await until(lambda: all(len(w.record.available) == 4 for w in worlds), PATIENCE_S)
        for world in worlds:
            for order in world.orders.values():
                world.requester.set_wanted(order, True)
        await at_rest(soak, "sound", "never-wakes")
        # Only a later report shows the room that these leave.
        for world in worlds:
            for guest in list(world.guests.values())[::2]:
                world.requester.set_wanted(guest.order, False)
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
                world = soak.worlds["never-wakes"]
                world.requester.set_wanted(world.orders["w0"], True)
            await asyncio.sleep(0.5)
