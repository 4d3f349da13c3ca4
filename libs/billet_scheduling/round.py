"""A round of placement: the whole algorithm, from the top."""

from collections.abc import Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from billet.errors import Rejected
from billet_scheduling.actions.action import Action
from billet_scheduling.actions.set_aside import Failure, set_aside
from billet_scheduling.agenda import Agenda
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.intents.apply import apply_intent
from billet_scheduling.intents.confinement import check_confinement
from billet_scheduling.intents.place_at_once import place_at_once
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.messages.answers import answer, reject
from billet_scheduling.model.fault import ROUND
from billet_scheduling.model.time import NEVER
from billet_scheduling.state.faults import note_success


def run_round(
    agenda: Agenda, messages: Iterable[ParsedMessage], failures: Sequence[Failure] = ()
) -> None:
    """Act on what other services changed, and then on each intent as if it had come alone.

    `failures` are those of earlier tries of this same round, which were rolled back.
    """
    pool = agenda.pool
    agenda.begin_round(leaving_out=(failure.action for failure in failures))
    is_settled = _settle(agenda)
    for message in messages:
        first_event = len(pool.changes.events)
        try:
            if message.only_in_queues:
                check_confinement(agenda.index, message)
            at_once = partial(place_at_once, agenda.allocate, message)
            may_skip_actions = is_settled and not agenda.held_domains.is_waiting
            if not (may_skip_actions and agenda.run(agenda.allocate, at_once)):
                apply_intent(agenda.index, message)
                is_settled = _settle(agenda)
        except Rejected as rejection:
            reject(pool, message, rejection)
        else:
            answer(pool, message, first_event)
    for failure in failures:
        set_aside(agenda.index, failure)
    note_success(pool, ROUND)
    is_settled &= agenda.run(agenda.ready_timeout)  # It sets the alarm for the new placements.
    is_settled = is_settled and agenda.run(agenda.rebalance)
    _plan_next_round(agenda, is_settled and not failures)


def _settle(agenda: Agenda) -> bool:
    """Run the actions until none has anything left to do. False if one ran out of steps first."""
    run = partial(_run, agenda)
    # 1. Take in what changed, and give up on what did not come up in time.
    agenda.refresh()
    run(agenda.learn_sizes)
    is_current = run(agenda.restraints) & run(agenda.ready_timeout)
    while True:
        # 2. Serve the workloads that were promised room, before anyone else can take it.
        #    If one is guarded, bring its plan up to date.
        are_served = run(agenda.nominees)
        seq_before = agenda.pool.seq
        are_served = are_served and run(agenda.replan)
        if timed_out := agenda.starvation.withdraw_if_timed_out():
            _choose_again_for(agenda, *timed_out)
        are_served &= run(agenda.held_domains) and run(agenda.probes)

        # 3. Run the pool's actions in order. One that runs out of steps holds back those after it,
        #    except `allocate`, so that a plain request never waits for a search for victims.
        is_settled = is_current and are_served and all(map(run, agenda.in_order))
        if not is_settled:
            run(agenda.allocate)
            break

        # 4. What one action did may help an earlier one, so go round again until nothing happens.
        has_claimants = any(one.claimants and agenda.may_run(one) for one in agenda.making_room)
        must_replan = agenda.replan.has_work and agenda.may_run(agenda.replan)
        if not (agenda.pool.seq > seq_before or has_claimants or must_replan) or _is_idle(agenda):
            break
    # 5. Every new workload gets an answer, even one that no action had the steps to reach.
    agenda.allocate.announce_untried()
    return is_settled


def _run(agenda: Agenda, action: Action) -> bool:
    """Before `allocate` lets a workload pass one that is starving, that one gets its turn."""
    is_done, guard = agenda.run(action), agenda.starvation
    while ahead := agenda.allocate.stopped_for:
        agenda.allocate.stopped_for = []
        for group in ahead:
            has_steps = all(one.has_steps for one in (guard, *agenda.making_room))
            if agenda.index.nominees.starving or not has_steps:
                break
            if group.members and not _find_victims_for(agenda, group):
                agenda.run(guard, partial(guard.guard, group))
        is_done = agenda.run(action)
    return is_done


def _choose_again_for(agenda: Agenda, group: ShapeGroup, was_planned: bool) -> None:
    """Its nomination ran out. Look for victims for it, or else guard a starving claim anew."""
    guard = agenda.starvation
    if _find_victims_for(agenda, group):
        return
    if was_planned:
        # It keeps its turn, unless one with a higher priority is guarded in its place.
        for higher in guard.outranking(group):
            agenda.run(agenda.allocate, partial(agenda.allocate.place_out_of_turn, higher))
            if guard.has_steps and agenda.run(guard, partial(guard.guard, higher)):
                return
        if agenda.run(guard, partial(guard.guard, group)):
            return
    agenda.run(guard)


def _find_victims_for(agenda: Agenda, group: ShapeGroup) -> bool:
    actions = agenda.making_room if agenda.index.evictable.keys else []
    return any(agenda.run(one, partial(one.make_room_for, group)) for one in actions)


def _is_idle(agenda: Agenda) -> bool:
    """Whether there is nobody left for whom another pass could do anything."""
    index, gangs = agenda.index, agenda.gang_records.changed
    holds_room = index.nominees.keys or agenda.held_domains.is_waiting
    return not (
        index.waiting.groups
        or holds_room
        or index.targets.draining
        or gangs
        or agenda.allocate.resizes.is_waiting
    )


def _plan_next_round(agenda: Agenda, is_settled: bool) -> None:
    """Store when the next round is due, and whether a new fact should bring it forward."""
    pool = agenda.pool
    is_attentive = not is_settled or agenda.is_waiting
    if is_attentive != pool.state.attentive:
        pool.put_state(replace(pool.state, attentive=is_attentive))
    at = agenda.due_at if is_settled else pool.now
    pool.changes.round_at = max(at, pool.now) if is_attentive and at < NEVER else None
