"""No decision takes a queue past its limit, or its work that is not preemptible past its quota."""

from tests.soak.amounts import total
from tests.soak.checks.books import LEAST, MOST
from tests.soak.checks.promises import OVER_QUOTA
from tests.soak.loads import QUEUES, path_of


def judge(step):
    entry, order = step.entry, step.entry.order
    if not path_of(order.queue):
        return
    if step.event.get("reason") == "quota":
        step.count("waits for quota")
    if step.is_resize and step.size.cpu > entry.own_size(MOST).cpu:
        needs = step.size._replace(gpu=0)
    elif step.is_nomination:
        needs = order.sizes[LEAST]
    elif step.is_probe or (step.is_placement and not step.ends_a_hold):
        needs = step.size
    else:
        return
    step.count("quotas held")
    others = (one for one in step.books.entries.values() if one.is_allocated and one is not entry)
    for bound in bounds_passed(order, needs, [(one.order, one.charged(LEAST)) for one in others]):
        yield OVER_QUOTA, bound


def bounds_passed(order, needs, held):
    """In words, each that these needs would pass. `held` has every other's order and size."""
    for queue in path_of(order.queue):
        within = [(other, size) for other, size in held if queue in path_of(other.queue)]
        sums = {"limit": total(size for _, size in within)}
        if not order.is_preemptible:
            sums["quota"] = total(size for other, size in within if not other.is_preemptible)
        for kind, has in sums.items():
            for resource, most in QUEUES[queue].get(kind, {}).items():
                need = getattr(needs, resource)
                if need and getattr(has, resource) + need > most:
                    yield f"{queue} has {has} under a {kind} of {most} {resource}"
