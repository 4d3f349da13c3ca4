"""A move that evens out goes from a fuller target to an emptier one, within the policy's bounds."""

from tests.soak.checks.books import LEAST, MOST
from tests.soak.loads import REBALANCE


def objections(step):
    books, entry, to = step.books, step.entry, step.event["to"]
    if sum(bool(other.to) for other in books.entries.values()) >= REBALANCE["max_moves"]:
        yield "too many moves are under way"
    if entry.moved_at and step.seconds_since(entry.moved_at) < REBALANCE["cooldown"]:
        yield f"it moved only at {entry.moved_at}"
    if not {entry.target, to} <= books.reports.keys():
        return
    source = _load(books, entry.target, books.taken(entry.target, MOST))
    there = books.taken(to, LEAST) - books.going_from(to)
    before, after = _load(books, to, there), _load(books, to, there + step.size)
    if source - before <= REBALANCE["threshold"] or after >= source:
        yield f"its target is at {source:.0f}%, and {to} goes from {before:.0f}% to {after:.0f}%"


def _load(books, target, taken):
    return max(100 * a / b for a, b in zip(taken, books.capacity(target), strict=True) if b)
