"""A target's totals: each placement, probe, move and growth must fit, and its figures add up."""

from tests.soak.amounts import Amounts
from tests.soak.checks.books import LEAST, MOST
from tests.soak.checks.promises import CORDONED, LEAKED, OVERBOOKED, WRONG_SIZE


def judge(step):
    if "resources" in step.event and step.size not in step.entry.order.sizes:
        yield WRONG_SIZE, f"it may only have {step.entry.order.sizes}"
    if target := step.given_target:
        if step.books.draining.get(target):
            yield CORDONED, f"{target} is draining"
        if is_known(step, target):
            step.count(
                "placements" if step.is_placement else "probes" if step.is_probe else "moves"
            )
            yield from _judge_fit(step, target, step.size)
    elif step.is_resize and step.entry.target in step.books.reports:
        yield from _judge_growth(step)


def is_known(step, target):
    """Whether the target's report is known, and does not list the workload as having arrived."""
    if target not in step.books.reports:
        return False
    return not (step.ends_a_hold and step.entry.order.name in step.books.listed_on(target))


def judge_figures(books, event):
    target = event["target"]
    least, most = (books.capacity(target) - books.taken(target, bound) for bound in (MOST, LEAST))
    if not Amounts.read(event["available"]).is_within(least, most):
        yield LEAKED, f"it should be from {least} to {most}"


def _judge_fit(step, target, needs):
    free = step.books.free(target, without=[step.entry, *_nominees_passed(step, target)])
    if not free.covers(needs):
        yield OVERBOOKED, f"{target} has {free} free"


def _judge_growth(step):
    entry, target = step.entry, step.entry.target
    growth = step.size - entry.own_size(MOST)
    step.count("growths in place" if growth.cpu > 0 else "shrinks")
    if growth.cpu > 0:
        is_listed = entry.order.name in step.books.listed_on(target)
        yield from _judge_fit(step, target, growth if is_listed else step.size._replace(gpu=0))


def _nominees_passed(step, target):
    """Nominees hold room that is not free yet, so they do not stop who was promised it first."""
    entry, books = step.entry, step.books
    nominees = [other for other in books.entries.values() if other.phase == "nominated"]
    if step.ends_a_hold:
        return nominees
    if entry.phase != "nominated":
        return []
    if entry.target != target:
        return [mate for mate in books.mates(entry) if mate in nominees]
    # A gang has the turn of its first member, and a turn that was taken around a wipe is not known.
    turn = None if entry.order.gang else entry.turn
    return [other for other in nominees if not (turn and other.turn and other.turn < turn)]
