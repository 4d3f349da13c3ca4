"""The faults, by name. Each does its harm, lasts a while and heals it, or else raises `Missed`."""

from functools import partial

from tests.soak.breakable_rig import CLOCK, DISK
from tests.soak.faults import clocks, disks, failover, network, pools, processes, servers, streams
from tests.soak.proxy import MOMENTS

_AWAY_S = 130
"""Longer than JetStream remembers a message's ID, or keeps a consumer that nobody reads."""

_OF_CLUSTERS = {
    "kill-leader": partial(servers.lose_leader, harm=processes.kill),
    "freeze-leader": partial(servers.lose_leader, harm=processes.freeze),
    "kill-leader-in-handover": partial(servers.lose_in_handover, harm=processes.kill),
    "freeze-leader-in-handover": partial(servers.lose_in_handover, harm=processes.freeze),
}
_OF_DISKS = {"fill-postgres-disk": disks.fill_postgres, "fill-nats-disk": disks.fill_nats}
_OF_CLOCKS = {
    "postgres-clock-ahead": partial(clocks.jump_postgres, direction=1),
    "postgres-clock-behind": partial(clocks.jump_postgres, direction=-1),
    "service-clocks-ahead": partial(clocks.jump_services, direction=1),
    "service-clocks-behind": partial(clocks.jump_services, direction=-1),
}
_ABRUPT = (processes.kill, processes.freeze, processes.cut)

OVERLAPPING = {
    **{
        f"{harm.__name__}-{name}": partial(processes.at_moment, moment=moment, harm=harm)
        for name, moment in MOMENTS.items()
        for harm in _ABRUPT
    },
    **{
        f"{harm.__name__}-replica": partial(processes.at_any_time, harm=harm)
        for harm in (*_ABRUPT, processes.isolate, processes.restart)
    },
    "kill-postgres": partial(servers.postgres_down, how="kill"),
    "restart-postgres": partial(servers.postgres_down, how="stop"),
    "kill-nats": partial(servers.nats_down, how="kill"),
    "restart-nats": partial(servers.nats_down, how="stop"),
    "wipe-nats": servers.wipe_nats,
    "fill-events": streams.fill_events,
    "fill-intents": streams.fill_intents,
    "delete-consumers": streams.delete_consumers,
    "failover": failover.after_crash,
    "failover-in-silence": failover.after_silence,
    "failover-after-standby-away": failover.after_standby_was_away,
    "split-all": network.split_all,
    "split-some": network.split_some,
    "split-from-postgres": network.split_from_postgres,
    "split-from-nats": network.split_from_nats,
    **_OF_DISKS,
    **_OF_CLOCKS,
    **_OF_CLUSTERS,
}
"""These may strike while others last."""
ABSENCES = {
    "postgres-away": partial(servers.postgres_down, how="kill", for_s=_AWAY_S),
    "nats-away": partial(servers.nats_down, how="kill", for_s=_AWAY_S),
}
"""Each takes the place of a whole storm."""
IN_ONE_POOL = {"flood": pools.flood, "poison": pools.poison}
"""These need a healthy Billet, since they measure how it serves another pool."""
FAULTS = OVERLAPPING | ABSENCES | IN_ONE_POOL


def left_out(rig):
    """The names of the faults that cannot be dealt on this rig, each with the reason."""
    reasons = [
        (_OF_DISKS, rig.lacks.get(DISK)),
        (_OF_CLOCKS, rig.lacks.get(CLOCK)),
        (_OF_CLUSTERS, len(rig.nodes) == 1 and "it needs --nodes 3"),
    ]
    return {name: reason for faults, reason in reasons if reason for name in faults}
