import pytest

from tests.soak.rig import SOUND_CLUSTER, Rig, nats_version
from tests.soak.run import Soak, verdict


@pytest.mark.timeout(400)
async def test_consumers_are_deleted_while_a_cluster_loses_its_leader(tmp_path):
    if nats_version() < SOUND_CLUSTER:
        pytest.skip("a cluster of this nats-server is not exact; set BILLET_NATS_SERVER_BIN")
    rig = Rig(tmp_path, nodes=3, replicas=1)
    async with rig, Soak.running(rig, seed=1, pools=["red"], longest_fault_s=3) as soak:
        with soak.stormy():
            await soak.strike_each(["delete-consumers", "kill-leader-in-handover"])
        await soak.come_to_rest()
    assert not soak.violations, verdict(soak.violations)
