"""A pool's configuration, written back as the messages that would make it."""

from billet import queries
from billet_scheduling.model.queue import Queue
from billet_scheduling.model.target import Target, TargetConfig
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.config.fields import stated_fields


def config(pool: Pool) -> queries.Config:
    targets = filter(None, map(pool.live_target, sorted(pool.targets)))
    configured = [target.config for target in targets if _is_configured(pool, target)]
    queues = sorted(pool.queues.values(), key=lambda queue: _path_to(pool, queue))
    return queries.Config(
        messages=[
            {"type": "pool.configured"} | stated_fields(pool.policy),
            *({"type": "target.configured", "name": t.name} | stated_fields(t) for t in configured),
            *({"type": "queue.configured", "name": q.name} | stated_fields(q) for q in queues),
        ]
    )


def _is_configured(pool: Pool, target: Target) -> bool:
    """Whether it has settings, or else could not have come to exist by its reports alone."""
    has_settings = target.config != TargetConfig(name=target.name, shard=target.name)
    return has_settings or target.observed_at is None or pool.policy.new_targets == "refused"


def _path_to(pool: Pool, queue: Queue) -> list[str]:
    """The names from its highest ancestor down. By these, a queue sorts before its subtree."""
    parent = pool.queues.get(queue.parent or "")
    return [*(_path_to(pool, parent) if parent else ()), queue.name]
