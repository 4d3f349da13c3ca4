"""The checks of the pool as a whole, and of its targets."""

from collections.abc import Iterator

from billet.queries import Affected
from billet_scheduling.model.fault import HOW_TO_RETRY
from billet_scheduling.model.target import Target
from billet_scheduling.model.time import to_datetime
from billet_scheduling.model.wording import some_of
from billet_scheduling.select.movers import Cause
from billet_scheduling.select.rebalancing.breaches import breaches, constrained_in
from billet_scheduling.state.capacity import guests_on
from billet_scheduling.views.drains import why_it_stays
from billet_scheduling.views.listed_guests import guests_not_held
from billet_scheduling.views.losses import losses
from billet_scheduling.views.status.check import Check, Survey

_DRAINS_CHECKED = 20
"""Each takes a search for room for every workload that is left."""


def _paused(survey: Survey) -> list[Affected]:
    return [Affected(name=survey.pool.name)] if survey.pool.state.paused else []


def _without_targets(survey: Survey) -> list[Affected]:
    return [] if survey.targets else [Affected(name=survey.pool.name)]


def _actions_set_aside(survey: Survey) -> Iterator[Affected]:
    for task, fault in sorted(survey.pool.state.faults.items()):
        if fault.until > survey.pool.now:
            yield Affected(name=task, detail=fault.words, since=to_datetime(fault.at))


def _in_service(survey: Survey) -> list[Target]:
    """One that is cordoned and empty may be switched off, as it is for maintenance."""
    return [t for t in survey.targets if not t.is_cordoned or guests_on(survey.pool, t)]


def _stale(survey: Survey) -> Iterator[Affected]:
    for target in filter(survey.pool.is_stale, _in_service(survey)):
        if target.observed_at is None:
            yield Affected(name=target.name, detail="has never reported")
        elif target.current or target.down:
            since = to_datetime(target.observed_at)
            yield Affected(name=target.name, detail="has not reported", since=since)
        else:
            yield Affected(name=target.name, detail="its agent could not collect its figures")


def _unhealthy(survey: Survey) -> Iterator[Affected]:
    for target in _in_service(survey):
        if not target.is_healthy and not survey.pool.is_stale(target):
            yield Affected(name=target.name, detail="is down" if target.down else "")


def _losses_not_survived(survey: Survey) -> Iterator[Affected]:
    cases = losses(survey.index()) if survey.pool.policy.survive_loss_of else []
    for loss in sorted(cases, key=lambda loss: (-loss.without_place, loss.domain)):
        if count := loss.without_place:
            detail = f"would leave {count:,} workload{'s' if count > 1 else ''} with no place"
            yield Affected(name=loss.domain, detail=detail)


def _broken_constraints(survey: Survey) -> Iterator[Affected]:
    for breach in breaches(survey.index()) if constrained_in(survey.pool) else ():
        yield Affected(name=breach.workloads[0].id, detail=breach.words)


def _blocked_drains(survey: Survey) -> Iterator[Affected]:
    draining = [t for t in survey.targets if t.draining and guests_on(survey.pool, t)]
    for target in draining[:_DRAINS_CHECKED]:
        if stuck := list(_cannot_leave(survey, target)):
            yield Affected(name=target.name, detail=f"{some_of(stuck)} cannot move")


def _cannot_leave(survey: Survey, target: Target) -> Iterator[str]:
    """A pause or a stale report also holds a drain up, but each is a concern of its own."""
    index = survey.index()
    for key in sorted(index.holders.on_target[target.name]):
        workload = survey.pool.workloads[key]
        if workload.phase != "evicting":
            cause, _ = why_it_stays(index, workload, target.name)
            if cause in (Cause.NOT_MOVABLE, Cause.NO_ROOM):
                yield workload.id
    yield from (key for key, cause in guests_not_held(survey.pool, target) if cause != "left")


PAUSED = Check(
    code="paused",
    kind="pool",
    find=_paused,
    one="This pool is paused",
    advice="It places, probes and evicts nothing until `{billet} resume`.",
)
NO_TARGETS = Check(
    code="no_targets",
    kind="pool",
    find=_without_targets,
    one="This pool has no targets",
    advice="Check the pool's name, or add a target with `{billet} agent` or `{billet} report`.",
)
ACTION_SET_ASIDE = Check(
    code="action_set_aside",
    kind="action",
    find=_actions_set_aside,
    one="1 action has failed, and is set aside",
    many="actions have failed, and are set aside",
    advice=f"Report the bug. To try again now, {HOW_TO_RETRY}.",
)
STALE = Check(
    code="stale",
    kind="target",
    find=_stale,
    one="1 target is stale, and takes nothing new",
    many="targets are stale, and take nothing new",
    advice="Read its agent's log. If the target is dead, make sure that it stays off, and have its "
    "workloads placed again with `{billet} failover TARGET`.",
)
UNHEALTHY = Check(
    code="unhealthy",
    kind="target",
    find=_unhealthy,
    one="1 target is unhealthy, and takes nothing new",
    many="targets are unhealthy, and take nothing new",
    advice="Repair it, or take it out of service with `{billet} drain TARGET`.",
)
FAILOVER_AT_RISK = Check(
    code="failover_at_risk",
    kind=lambda pool: "target" if pool.policy.survive_loss_of == "name" else "domain",
    find=_losses_not_survived,
    one="1 loss would not be survived",
    many="losses would not be survived",
    advice="Bring back the targets that are out of service, add one, or shrink or release "
    "workloads. `{billet} plan --without TARGET` says what would lack room.",
)
BROKEN_CONSTRAINT = Check(
    code="broken_constraint",
    kind="workload",
    find=_broken_constraints,
    one="1 constraint is broken",
    many="constraints are broken",
    advice="`{billet} rebalance` shows the moves that would mend it, and with `--apply` requests "
    "them.",
)
DRAIN_BLOCKED = Check(
    code="drain_blocked",
    kind="target",
    find=_blocked_drains,
    one="1 drain cannot finish",
    many="drains cannot finish",
    advice="`{billet} drain TARGET` says why each guest stays, and what to do about it.",
)
