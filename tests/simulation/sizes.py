"""Judging sizes: they follow the reports, and change for no other reason than those or a resize."""

from tests.simulation.amounts import exact, is_same, size_in
from tests.simulation.open_choices import Broken
from tests.simulation.records import PRESENT


def _stated(books, entry):
    return exact(books.sites[entry.target].details(entry.name).get("resources"))


def _is_real(books, entry):
    """Whether the report shows each new amount, or is silent on it and follows the provisioner."""
    site, resize, stated = books.sites[entry.target], entry.resize, _stated(books, entry)
    is_answered = resize.answered_at is not None and site.reported_at > resize.answered_at

    def is_shown(resource, amount):
        change = amount - resize.before.get(resource, 0)
        if resource not in stated:
            return is_answered or not change
        if change <= 0 and stated[resource] < amount:
            return is_answered  # It may be what an earlier resize left.
        if not change:
            return site.reported_at > resize.since
        if change < 0 and entry.name not in site.report["ready"] and not is_answered:
            return False  # It may only be starting.
        return (stated[resource] - amount) * change >= 0

    return all(is_shown(resource, amount) for resource, amount in resize.amounts.items())


def _follow(books, entry):
    """Bring its size in line with its own target's report. Returns whether that needs an event."""
    site, before = books.sites[entry.target], entry.size
    if entry.name not in site.listed:
        return False
    if has_ended := bool(entry.resize) and _is_real(books, entry):
        entry.end_resize()
    stated = _stated(books, entry)
    if entry.name not in site.report["ready"]:
        stated = {r: amount for r, amount in stated.items() if amount >= entry.size.get(r, 0)}
    entry.size, entry.reported = entry.size | stated, entry.reported | stated
    if entry.from_report:
        entry.resized = entry.resized | stated
        entry.ask(entry.request)
    return has_ended or not is_same(before, entry.size)


def take_resized(books, event):
    entry = books.entries[event["workload"]]
    if not _follow(books, entry):
        # Then it answers a resize to the size that it has.
        if not entry.next_resize or not is_same(entry.size, entry.size | entry.next_amounts):
            raise Broken("size", f"{entry.name} is said to have {event['resources']} for no reason")
        entry.begin_resize(books.now, by_move=False)
        entry.end_resize()
    if not is_same(entry.size, size_in(event)):
        raise Broken("size", f"{entry.name} is said to have {event['resources']}, not {entry.size}")


def follow_sizes(books):
    """After each transaction, no change of size is left untold."""
    for entry in books.entries.values():
        if entry.phase in PRESENT and not _awaits_a_report(books, entry) and _follow(books, entry):
            raise Broken("size", f"{entry.name} has {entry.size}, and no event has said so")


def _awaits_a_report(books, entry):
    """A resize that only undoes an overdue one is not ended by the report from before it."""
    resize = entry.resize
    is_undoing = resize and is_same(resize.before, resize.before | resize.amounts)
    return is_undoing and books.sites[entry.target].reported_at <= resize.since
