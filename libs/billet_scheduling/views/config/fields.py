"""From a stored setting to the fields of its message: the reverse of `messages/commands.py`.

Equal records give equal fields, and reading the fields gives the same record again.
"""

from typing import Any

from billet.messages import Rebalance
from billet.quantities import format_quantity
from billet_scheduling.messages.commands import rebalance_policy
from billet_scheduling.model.amounts import ONE, Amounts
from billet_scheduling.model.policy import Actions, Policy, RebalancePolicy
from billet_scheduling.model.queue import Queue
from billet_scheduling.model.target import TargetConfig
from billet_scheduling.model.time import duration_in_words
from billet_scheduling.views.numbers import figures, number

Record = Policy | TargetConfig | Queue
Fields = dict[str, Any]

_EXACT_IN_A_FLOAT = 10**15


def all_fields(record: Record) -> Fields:
    """Every field but the name, even if it has its default."""
    match record:
        case Policy():
            return _of_policy(record)
        case TargetConfig():
            return _of_target(record)
        case Queue():
            return _of_queue(record)


def stated_fields(record: Record) -> Fields:
    """The fields that a message must state, because they differ from their defaults."""
    match record:
        case Policy():
            # The default of `actions` depends on the strategy.
            default: Record = Policy(actions=Actions.default(record.strategy))
        case TargetConfig():
            default = TargetConfig(name=record.name, shard=record.name)
        case Queue():
            default = Queue(name=record.name)
    stated = _other_than(all_fields(default), all_fields(record))
    if "rebalance" in stated:
        defaults = _of_rebalance(rebalance_policy(Rebalance()))
        stated["rebalance"] = _other_than(defaults, stated["rebalance"])
    return stated


def _other_than(defaults: Fields, fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value != defaults[name]}


def _of_policy(policy: Policy) -> Fields:
    return {
        "strategy": policy.strategy,
        "rank_by": list(policy.rank_by),
        "prefer_fewer_guests": policy.prefer_fewer_guests,
        "fit_against": policy.fit_against,
        "overcommit": figures(policy.overcommit),
        "default_resources": _quantities(policy.default_resources),
        "learn": list(policy.learn),
        "actions": list(policy.actions.names),
        "in_quota_reclaim": policy.in_quota_reclaim,
        "on_overdue": policy.on_overdue,
        "new_targets": policy.new_targets,
        "max_moves": policy.max_moves,
        "report_ttl": duration_in_words(policy.report_ttl_us),
        "provision_timeout": duration_in_words(policy.provision_timeout_us),
        "lost_after": duration_in_words(policy.lost_after_us),
        "retry_after": duration_in_words(policy.retry_after_us),
        "probe_timeout": duration_in_words(policy.probe_timeout_us),
        "eviction_timeout": duration_in_words(policy.eviction_timeout_us),
        "stale_gang_after": duration_in_words(policy.stale_gang_after_us),
        "min_runtime": duration_in_words(policy.min_runtime_us),
        "starvation_after": duration_in_words(policy.starvation_after_us),
        "models": dict(sorted(policy.models.items())),
        "ready_timeout": duration_in_words(policy.ready_timeout_us),
        "ceiling_retry_after": duration_in_words(policy.ceiling_retry_after_us),
        "adopt_listed": policy.adopt_listed,
        "rebalance": _of_rebalance(policy.rebalance) if policy.rebalance else None,
        "survive_loss_of": policy.survive_loss_of,
    }


def _of_rebalance(rebalance: RebalancePolicy) -> Fields:
    threshold = rebalance.threshold
    return {
        "by": rebalance.by,
        "threshold": int(threshold) if threshold.is_integer() else threshold,
        "after": duration_in_words(rebalance.after_us),
        "cooldown": duration_in_words(rebalance.cooldown_us),
        "max_moves": rebalance.max_moves,
    }


def _of_target(config: TargetConfig) -> Fields:
    return {
        "shard": config.shard,
        "labels": dict(sorted(config.labels.items())),
        "taints": sorted(config.taints),
        "schedulable": config.schedulable,
        "probe": config.probe,
        "ceiling": _quantities(config.ceiling),
        "headroom": _quantities(config.headroom),
        "overcommit": figures(config.overcommit),
    }


def _of_queue(queue: Queue) -> Fields:
    return {
        "parent": queue.parent,
        "priority": queue.priority,
        "weight": number(queue.weight),
        "quota": _quantities(queue.quota),
        "limit": _quantities(queue.limit),
    }


def _quantities(amounts: Amounts) -> Fields:
    return {resource: _quantity(amount) for resource, amount in sorted(amounts.items())}


def _quantity(amount: int) -> int | float | str:
    """`4`, `0.5` or `16Gi`. Not `500m`, which as a size of memory is refused as a typo."""
    text = format_quantity(amount)
    is_short_fraction = amount % ONE and amount < _EXACT_IN_A_FLOAT
    return number(amount) if text.isdigit() or is_short_fraction else text
