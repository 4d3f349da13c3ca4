"""A newcomer's pods, and those that are not bound yet, must each have a node."""

from tests.simulation.layouts import has_layout
from tests.soak.checks.promises import OVERBOOKED_NODE
from tests.soak.checks.room import is_known


def judge(step):
    own, target = step.entry.order.pods, step.given_target
    if not own or not is_known(step, target) or "node_groups" not in step.books.reports[target]:
        return
    step.count("pods laid out")
    [group] = step.books.reports[target]["node_groups"]
    free = [group["capacity"]["cpu"] - taken["cpu"] for taken in group["nodes"].values()]
    unbound = list(_unbound_pods(step.books, target, without=step.entry))
    # Pods that have no room as it is do not close the cluster.
    pods = [*own, *unbound] if _fit(unbound, free) else own
    if not _fit(pods, free):
        yield OVERBOOKED_NODE, f"pods of {pods} cpu do not fit nodes with {free} free"


def _unbound_pods(books, target, without):
    details = books.reports[target]["details"]
    for name, entry in books.entries.items():
        is_probing = (entry.phase, entry.target) == ("probing", target)
        is_unbound = is_probing or (entry.is_on(target) and "nodes" not in details.get(name, {}))
        if is_unbound and entry is not without:
            yield from entry.order.pods


def _fit(pods, free):
    any_node = tuple(range(len(free)))
    return has_layout([(cpu,) for cpu in free], [((cpu,), any_node) for cpu in pods])
