"""Likely slips in the settings of a pool, its queues and its targets, and in their reports."""

from collections.abc import Iterator

from billet_scheduling.model.amounts import in_words, larger
from billet_scheduling.model.policy import HUNDRED_PERCENT, Policy
from billet_scheduling.model.queue import Queue
from billet_scheduling.model.resource_models import groups_by_model
from billet_scheduling.model.target import Target
from billet_scheduling.model.time import SECOND
from billet_scheduling.model.wording import named
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.warnings.finding import Finding
from billet_scheduling.views.warnings.inventory import Inventory
from billet_scheduling.views.warnings.names import unknown_resources
from billet_scheduling.views.warnings.units import overcommit_as_ratio, wrong_units


def in_policy(fleet: Inventory, policy: Policy) -> Iterator[Finding]:
    defaults = {r: amount for r, amount in policy.default_resources.items() if amount}
    yield from unknown_resources(fleet, "default_resources", defaults)
    yield from wrong_units(fleet, "default_resources", defaults)
    yield from unknown_resources(fleet, "rank_by", policy.rank_by)
    yield from unknown_resources(fleet, "learn", policy.learn)
    yield from unknown_resources(fleet, "overcommit", policy.overcommit)
    yield from overcommit_as_ratio(policy.overcommit)
    yield from unknown_resources(fleet, "models", policy.models)
    if (label := policy.survive_loss_of) and fleet.targets and label not in fleet.labels:
        yield Finding(
            "unknown_label",
            f"survive_loss_of: no target has the label {named(label)}, so no room is kept; "
            "label the targets, or say `name` for the loss of any one",
        )


def in_queue(fleet: Inventory, queue: Queue) -> Iterator[Finding]:
    for field, bounds in (("quota", queue.quota), ("limit", queue.limit)):
        yield from unknown_resources(fleet, field, bounds)
        yield from wrong_units(fleet, field, bounds, is_for_pool=True)


def in_target(fleet: Inventory, pool: Pool, target: Target) -> Iterator[Finding]:
    config = target.config
    yield from _late_report(pool, target)
    yield from unknown_resources(fleet, "headroom", config.headroom)
    yield from list(wrong_units(fleet, "headroom", config.headroom)) or _no_room_left(pool, target)
    yield from wrong_units(fleet, "ceiling", config.ceiling)
    yield from wrong_units(fleet, "capacity", target.report.capacity)
    yield from unknown_resources(fleet, "overcommit", config.overcommit)
    yield from overcommit_as_ratio(config.overcommit)
    yield from _no_model(pool, target)


def _no_model(pool: Pool, target: Target) -> Iterator[Finding]:
    for resource, label in pool.policy.models.items():
        if target.report.capacity.get(resource) and "" in groups_by_model(target, resource, label):
            yield Finding(
                "no_model",
                f"it has {named(resource)} without the label {named(label)}, which no quota of a "
                "model counts and no selector of one matches; label it, or correct `models`",
            )


def _no_room_left(pool: Pool, target: Target) -> Iterator[Finding]:
    config, report = target.config, target.report
    for resource, headroom in config.headroom.items():
        has = larger(report.capacity, report.ceiling | config.ceiling).get(resource, 0)
        share = (pool.policy.overcommit | config.overcommit).get(resource, HUNDRED_PERCENT)
        if 0 < has * share // HUNDRED_PERCENT < headroom:
            yield Finding(
                "wrong_unit",
                f"headroom: {named(resource)}={in_words(headroom)} is more than the target's "
                f"{in_words(has)}, so none can be given out; check its unit",
            )


def _late_report(pool: Pool, target: Target) -> Iterator[Finding]:
    """A report that arrives over half of `report_ttl` late may go stale before the next comes."""
    if target.observed_at is None or not target.current or not pool.is_stale(target):
        return
    age_us, ttl_us = target.sent_ns // 1000 - target.observed_at, pool.policy.report_ttl_us
    if age_us > ttl_us // 2:
        yield Finding(
            "slow_clock",
            f"it is stale because its latest report was already {round(age_us / SECOND):,} s old "
            f"when it arrived, and report_ttl is {ttl_us / SECOND:g} s; its agent's clock may be "
            "slow, so set that clock, or send a newer report",
        )
