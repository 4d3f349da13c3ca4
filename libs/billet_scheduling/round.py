"""A round of placement: the whole algorithm, from the top."""

from collections.abc import Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from billet.errors import Rejected
from billet_scheduling.actions.set_aside import Failure, set_aside
from billet_scheduling.agenda import Agenda
from billet_scheduling.intents.apply import apply_intent
from billet_scheduling.intents.confinement import check_confinement
from billet_scheduling.intents.place_at_once import place_at_once
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.messages.answers import answer, reject
from billet_scheduling.model.fault import ROUND
from billet_scheduling.model.time import NEVER
from billet_scheduling.starving_first import allocate_behind_starving, choose_again_if_timed_out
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
    run = agenda.run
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
        choose_again_if_timed_out(agenda)
        are_served &= run(agenda.held_domains) and run(agenda.probes)

        # 3. Run the pool's actions in order. One that runs out of steps holds back those after it,
        #    except `allocate`, so that a plain request never waits for a search for victims.
        is_settled = is_current and are_served and _run_in_order(agenda)
        if not is_settled:
            allocate_behind_starving(agenda)
            break

        # 4. What one action did may help an earlier one, so go round again until nothing happens.
        has_claimants = any(one.claimants and agenda.may_run(one) for one in agenda.making_room)
        must_replan = agenda.replan.has_work and agenda.may_run(agenda.replan)
        if not (agenda.pool.seq > seq_before or has_claimants or must_replan) or _is_idle(agenda):
            break
    # 5. Every new workload gets an answer, even one that no action had the steps to reach.
    agenda.allocate.announce_untried()
    return is_settled


def _run_in_order(agenda: Agenda) -> bool:
    for action in agenda.in_order:
        is_allocate = action is agenda.allocate
        if not (allocate_behind_starving(agenda) if is_allocate else agenda.run(action)):
            return False
    return True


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
