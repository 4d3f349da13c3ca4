"""Carrying out what an action decided.

Actions change phases only through these functions. Each brings the index up to date afterwards, so
the next decision can never be made on old figures.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts, needs_of
from billet_scheduling.model.fault import Fault, retry_at
from billet_scheduling.model.reasons import EvictionReason, WaitReason
from billet_scheduling.model.sizes import size_after_resize
from billet_scheduling.model.wording import named
from billet_scheduling.model.workload import NO_HARDWARE, Loan, Wait, Workload
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.choose import Choice
from billet_scheduling.select.trial import Assignment, Trial, Victim
from billet_scheduling.state import lifecycle, resizing
from billet_scheduling.state.reservations import store_workload


def place(index: PoolIndex, assignments: Iterable[Assignment], loan: Loan | None = None) -> None:
    """Place each workload on its target, or ask first if the target must be probed."""
    for workload, choice in assignments:
        decision = index.pool, workload, choice.target, choice.decision, choice.hardware
        must_probe = index.pool.targets[choice.target].config.probe
        decided = lifecycle.probe(*decision) if must_probe else lifecycle.place(*decision, loan)
        _note_free_room(index, decided, choice)
    index.refresh()


def evict(trial: Trial) -> None:
    """Evict or move a trial's victims, and nominate the workloads that it makes room for."""
    claimant = trial.assignments[0].workload if trial.assignments else None
    for victim in trial.victims:
        for workload in victim.workloads:
            evicting = lifecycle.evict(
                trial.pool,
                workload,
                reason=victim.reason,
                rule=victim.rule,
                claimant=claimant,
                to=victim.to.target if victim.to else None,
                decision=victim.to.decision if victim.to else None,
                hardware=victim.to.hardware if victim.to else NO_HARDWARE,
            )
            if victim.to:
                _note_free_room(trial.index, evicting, victim.to)
    for workload, choice in trial.assignments:
        lifecycle.nominate(trial.pool, workload, choice.target, choice.hardware)
    trial.index.refresh()


def move(index: PoolIndex, moves: list[Assignment], reason: EvictionReason, rule: str) -> None:
    """Begin these moves. Those after the first only go along with it."""
    trial, first = Trial(index), moves[0].workload
    for workload, to in moves:
        why = rule if workload is first else f"it must stay with {named(first.id)}: {rule}"
        trial.victims.append(Victim((workload,), reason, why, to))
    evict(trial)


def resize(index: PoolIndex, workload: Workload, moves: list[Assignment]) -> None:
    """Begin a resize, which reserves its growth: where the workload is, or by these moves."""
    # The provisioner must also hear that an earlier order, which may yet take effect, is undone.
    replaces_one = index.pool.workloads[workload.key].resize is not None
    if moves:
        move(index, moves, EvictionReason.RESIZE, f"its new size does not fit {workload.target}")
    elif needs_of(size_after_resize(workload)) == needs_of(workload.size) and not replaces_one:
        resizing.announce_size(index.pool, resizing.finished(workload))
    else:
        resizing.order(index.pool, workload)
    index.refresh()


def nominate_starving(
    index: PoolIndex, assignments: Iterable[Assignment], planned_start: int | None
) -> None:
    for workload, to in assignments:
        lifecycle.nominate(
            index.pool, workload, to.target, to.hardware, starving=True, planned_start=planned_start
        )
    index.refresh()


def replan(index: PoolIndex, assignments: Iterable[Assignment], planned_start: int | None) -> None:
    for workload, choice in assignments:
        lifecycle.replan(index.pool, workload, planned_start, choice.hardware)
    index.refresh()


def evict_overrun(index: PoolIndex, victims: list[Workload], guarded: Workload, rule: str) -> None:
    for victim in victims:
        lifecycle.evict(
            index.pool, victim, reason=EvictionReason.OVERRUN, rule=rule, claimant=guarded
        )
    index.refresh()


def end_loan(index: PoolIndex, borrower: Workload) -> None:
    assert borrower.placement
    store_workload(index.pool, replace(borrower, placement=replace(borrower.placement, loan=None)))
    index.refresh()


def distrust_ceiling(index: PoolIndex, name: str) -> None:
    pool = index.pool
    retry_at = pool.now + pool.policy.ceiling_retry_after_us
    pool.put_target(replace(pool.targets[name], ceiling_retry_at=retry_at))
    index.refresh()


def withdraw(index: PoolIndex, nominees: Iterable[Workload]) -> None:
    """Have nominees wait again. They are told at once, before their room can go to anyone else."""
    for workload in nominees:
        lifecycle.wait_again(index.pool, workload)
    index.refresh()


def end_probes(
    index: PoolIndex, workload: Workload, targets: list[str], choice: Choice | None
) -> None:
    """Place a workload on the chosen one of these probed targets, or else cancel their probes."""
    if choice:
        placed = lifecycle.place(
            index.pool, workload, choice.target, choice.decision, choice.hardware
        )
        _note_free_room(index, placed, choice)
    else:
        if workload.phase == "probing" and workload.target in targets:
            workload = lifecycle.wait_again(index.pool, workload)
        lifecycle.cancel_probes(index.pool, workload, targets)
    index.refresh()


def set_aside(index: PoolIndex, workloads: list[Workload], fault: Fault) -> None:
    """They give up any room that is held for them. `allocate` then tells them why they wait."""
    pool, failures = index.pool, 1 + max(workload.failures for workload in workloads)
    fault = replace(fault, count=failures, until=retry_at(pool.now, failures))
    for workload in workloads:
        marked = replace(workload, fault=fault, failures=failures, wait=None)
        waiting = lifecycle.wait_again(pool, marked) if marked.target else marked
        lifecycle.cancel_probes(pool, waiting, waiting.probes)
    index.refresh()


def set_resize_aside(index: PoolIndex, workload: Workload, fault: Fault) -> None:
    message = f"its resize is set aside: {fault.words}. To try it now, ask for it again"
    resizing.keep_waiting(index.pool, workload, Wait(WaitReason.SET_ASIDE, message))
    index.refresh()


def learn(index: PoolIndex, sizes: Amounts) -> None:
    index.pool.put_state(replace(index.pool.state, learned=sizes))
    index.refresh()


def _note_free_room(index: PoolIndex, workload: Workload, choice: Choice) -> None:
    """Note for a trace what the target had free before the workload's room was reserved there."""
    pool, size = index.pool, workload.size
    if pool.is_traced and pool.is_traced(pool, workload):
        left = fit.available_on(Availability(index), choice.target, size, choice.decision.basis)
        pool.changes.free_room[workload.seq] = {r: has + size[r] for r, has in left.items()}
