"""Which features each pool's users use, and the configuration that those need."""

from dataclasses import dataclass

_FOR_JOBS = frozenset(("queues", "gangs", "probes", "nodes"))
_FOR_VMS = frozenset(("moves", "resizes", "rebalancing"))
FEATURES = _FOR_JOBS | _FOR_VMS | {"devices", "history", "http"}
QUEUES = {
    "research": {"quota": {"cpu": 34}, "limit": {"cpu": 54}},
    "vision": {"parent": "research", "quota": {"cpu": 17}, "limit": {"gpu": 3}},
    "speech": {"parent": "research", "quota": {"cpu": 17}, "limit": {"cpu": 26}},
    "web": {"quota": {"cpu": 20}, "limit": {"cpu": 36}},
}
LEAF_QUEUES = ("vision", "speech", "web")
READY_TIMEOUT_S = 12
REBALANCE = {"by": "requested", "threshold": 20, "after": 1, "cooldown": 10, "max_moves": 2}

_POLICY = {
    "type": "pool.configured",
    "report_ttl": "90s",
    "provision_timeout": "10s",
    "lost_after": "5s",
    "retry_after": "2s",
    "eviction_timeout": "10s",
}
_POLICY_FOR = {
    "gangs": {"stale_gang_after": "3s"},
    "probes": {"probe_timeout": "2s"},
    "nodes": {"ready_timeout": READY_TIMEOUT_S},
    "rebalancing": {"rebalance": REBALANCE},
}


@dataclass(frozen=True)
class Load:
    features: frozenset = frozenset()
    ids: int = 60
    """They are used again and again. About half are in use, and 24 fill the targets."""
    strategy: str = "spread"

    def has(self, feature):
        assert feature in FEATURES
        return feature in self.features

    def configuration(self, probed):
        """The messages that set a pool up. The target `probed` is asked before each placement."""
        policy = _POLICY | {"strategy": self.strategy}
        for feature in self.features:
            policy |= _POLICY_FOR.get(feature, {})
        yield policy
        for name, queue in QUEUES.items() if self.has("queues") else ():
            yield {"type": "queue.configured", "name": name, **queue}
        if probed:
            yield {"type": "target.configured", "name": probed, "probe": True}


PLAIN = Load()
"""It sends and asks only what the release a5f9ab5 understands."""
LOADS = {
    "plain": PLAIN,
    "teams": Load(FEATURES - _FOR_VMS, strategy="pack"),
    "vms": Load(FEATURES - _FOR_JOBS, ids=36),
    "mixed": Load(FEATURES, ids=48),
}
"""By pool. Moves need free room, so the pools that have them are less full."""


def path_of(queue):
    """A queue and its ancestors."""
    return [queue, *path_of(QUEUES[queue].get("parent"))] if queue in QUEUES else []
