"""The two places in a round where a starving workload is served out of the actions' order.

In both, victims are looked for first. Room is held only if there are none, since it then idles.
"""

from functools import partial

from billet_scheduling.agenda import Agenda
from billet_scheduling.index.shapes import ShapeGroup


def allocate_behind_starving(agenda: Agenda) -> bool:
    """Run `allocate`. Before a workload may pass one that is starving, that one has its turn."""
    allocate = agenda.allocate
    is_done = agenda.run(allocate)
    while ahead := allocate.stopped_for:
        allocate.stopped_for = []
        for group in ahead:
            has_steps = all(one.has_steps for one in (agenda.starvation, *agenda.making_room))
            if agenda.index.nominees.starving or not has_steps:
                break
            if group.members and not _find_victims_for(agenda, group):
                _hold_room_for(agenda, group)
        is_done = agenda.run(allocate)
    return is_done


def choose_again_if_timed_out(agenda: Agenda) -> None:
    """When the guarded claim's nomination has run out, choose afresh whom to guard."""
    if not (timed_out := agenda.starvation.withdraw_if_timed_out()):
        return
    group, was_planned = timed_out
    if not (_find_victims_for(agenda, group) or (was_planned and _keep_its_turn(agenda, group))):
        agenda.run(agenda.starvation)


def _keep_its_turn(agenda: Agenda, group: ShapeGroup) -> bool:
    """Guard it again, or one of higher priority in its place. False if nobody is guarded."""
    for higher in agenda.starvation.outranking(group):
        agenda.run(agenda.allocate, partial(agenda.allocate.place_out_of_turn, higher))
        if agenda.starvation.has_steps and _hold_room_for(agenda, higher):
            return True
    return _hold_room_for(agenda, group)


def _hold_room_for(agenda: Agenda, group: ShapeGroup) -> bool:
    return agenda.run(agenda.starvation, partial(agenda.starvation.hold_room_for, group))


def _find_victims_for(agenda: Agenda, group: ShapeGroup) -> bool:
    actions = agenda.making_room if agenda.index.evictable.keys else []
    return any(agenda.run(one, partial(one.make_room_for, group)) for one in actions)
