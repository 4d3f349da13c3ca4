"""Judging `survive_loss_of`: no decision leaves more workloads without a place after a loss.

Billet places a lost domain's workloads one by one, and the outcome depends on its order and its
ranking. The checker copies neither. It works out two bounds that hold for any such order: the
fewest that must be left over, and the most that can be. A decision is wrong if the fewest after it
exceed the most before it. A wait is wrong if the most after would not exceed the fewest before.
What lies between the two is not judged.
"""

from functools import lru_cache
from typing import NamedTuple

from tests.simulation.amounts import GPU, add
from tests.simulation.arithmetic import available, bases, is_large_enough, local, releasing
from tests.simulation.dice import RESOURCES, STORE
from tests.simulation.labels import is_selected
from tests.simulation.open_choices import Broken
from tests.simulation.records import PRESENT
from tests.simulation.stores import store_has_room


class _Displaced(NamedTuple):
    name: str
    needs: tuple
    may_use: tuple
    """The remaining targets that nothing but a lack of room is known to rule out."""
    sure_of: tuple
    """Those of them where room in the totals is all that it takes."""


class _Loss(NamedTuple):
    displaced: tuple
    rooms: tuple
    survivors: frozenset
    """Who is where on the remaining targets. It can matter to a group, and to the ranking."""


def is_restart(seats):
    """Whether these placements may use the reserve."""
    return any(seat.entry.is_restart and seat.entry.phase not in PRESENT for seat in seats)


def judge_cover(books, seats, evicted=()):
    for domain, before, after in _changed_losses(books, seats, evicted):
        if _fewest_left_over(after) > _most_left_over(before):
            names = [seat.entry.name for seat in seats]
            raise Broken("failover", f"the room for {names} makes the loss of {domain} worse")


def cannot_be_worse(books, seats, evicted=()):
    losses = _changed_losses(books, seats, evicted)
    return all(_most_left_over(after) <= _fewest_left_over(before) for _, before, after in losses)


def judge_losses(books, shown):
    """`shown` has, for each domain, how many workloads Billet says would be left over."""
    outlook = _outlook(books, (), ())
    for domain, rest in _domains(books).items():
        loss = _loss(books, rest, *outlook)
        if not _fewest_left_over(loss) <= shown[domain] <= _most_left_over(loss):
            raise Broken("losses", f"{shown[domain]} cannot be left over from {domain}: {loss}")


def _domains(books):
    """Each, with the targets that are left without it."""
    label = books.policy["survive_loss_of"]
    return {
        domain: [name for name, site in books.sites.items() if site.label(label) != domain]
        for domain in sorted({site.label(label) for site in books.sites.values()} - {None})
    }


def _changed_losses(books, seats, evicted):
    if "survive_loss_of" not in books.policy:
        return
    # A nominee or a probe holds its room already. It is compared with having none.
    holding = [seat.entry for seat in seats if seat.entry.phase in ("nominated", "probing")]
    before, after = _outlook(books, (), holding), _outlook(books, seats, evicted)
    for domain, rest in _domains(books).items():
        losses = _loss(books, rest, *before), _loss(books, rest, *after)
        if losses[1].displaced and losses[0] != losses[1]:
            yield domain, *losses


def _outlook(books, seats, gone):
    """Where each workload ends up with what size, and what each target then has free."""
    free = {name: available(books, name, bases(books)[-1]) for name in books.sites}
    for name in books.sites:
        for size in releasing(books, name).values():
            add(free[name], size)
    places = {e: (e.held[-1], e.moving_size) for e in books.entries.values() if e.is_staying}
    for entry in (*gone, *(seat.entry for seat in seats)):
        if places.pop(entry, None):
            add(free[entry.target], local(books.room_of(entry)))
    for seat in seats:
        entry, size = seat.entry, books.size_of(seat.entry)
        places[entry] = seat.target, size
        grows_in_place = entry.phase in PRESENT and seat.target == entry.target
        add(free[seat.target], local(entry.growing_to if grows_in_place else size), -1)
    return places, free


def _loss(books, rest, places, free):
    displaced = [
        _displaced(books, entry, books.default_size | size, rest)
        for entry, (target, size) in places.items()
        if target not in rest and not entry.preemptible
        if any(is_selected(books, entry, books.sites[name]) for name in rest) or not _selects(entry)
    ]
    survivors = frozenset((e.name, target) for e, (target, _) in places.items() if target in rest)
    return _Loss(tuple(sorted(displaced)), tuple(_amounts(free[name]) for name in rest), survivors)


def _amounts(size):
    return tuple(size.get(resource, 0) for resource in RESOURCES)


def _selects(entry):
    return entry.request.get("selector") or entry.request.get("avoid")


def _displaced(books, entry, size, rest):
    request, may_use, sure_of = entry.request, [], []
    is_tied = entry.gang or entry.bundle or request.get("group") or entry.pods
    for at, name in enumerate(rest):
        site = books.sites[name]
        is_tolerated = set(site.config.get("taints", ())) <= set(request.get("tolerations", ()))
        if not (books.is_open(site) and is_tolerated and is_selected(books, entry, site)):
            continue
        if size.get(STORE) and not store_has_room(books, name, 0):
            continue
        if not is_large_enough(books, size, name, bases(books)[-1]):
            continue
        may_use.append(at)
        has_parts = size.get(GPU) and ("devices" in site.report or "models" in books.policy)
        is_shunned = name in entry.leaving or name in entry.skips or site.config["probe"]
        if not (is_tied or has_parts or is_shunned or site.groups):
            sure_of.append(at)
    return _Displaced(entry.name, _amounts(size), tuple(may_use), tuple(sure_of))


def _holds(room, needs):
    return all(free >= need for free, need in zip(room, needs, strict=True) if need)


def _taking(rooms, one):
    """The rooms that are left, for each target that could take this one."""
    for at in one.may_use:
        if _holds(rooms[at], one.needs):
            left = tuple(free - need for free, need in zip(rooms[at], one.needs, strict=True))
            yield (*rooms[:at], left, *rooms[at + 1 :])


@lru_cache(maxsize=4096)
def _fewest_left_over(loss):
    """By the best of all packings, with only the totals to satisfy."""
    left_over = {loss.rooms: 0}
    for one in loss.displaced:
        before, left_over = left_over, {rooms: count + 1 for rooms, count in left_over.items()}
        for rooms, count in before.items():
            for taken in _taking(rooms, one):
                left_over[taken] = min(count, left_over.get(taken, count))
    return min(left_over.values())


@lru_cache(maxsize=4096)
def _most_left_over(loss):
    """By the worst of the packings that leave nobody out who is sure to fit in the end."""
    # Packings are alike if they leave the same rooms, and the same needs that must not fit there.
    left_over = {(loss.rooms, frozenset()): 0}
    for one in loss.displaced:
        before, left_over, own = left_over, {}, {(at, one.needs) for at in one.sure_of}
        for (rooms, unmet), count in before.items():
            ways = [((taken, unmet), count) for taken in _taking(rooms, one)]
            for way, out in (*ways, ((rooms, unmet | own), count + 1)):
                left_over[way] = max(out, left_over.get(way, 0))
    return max(
        count
        for (rooms, unmet), count in left_over.items()
        if not any(_holds(rooms[at], needs) for at, needs in unmet)
    )
