"""Where a trace's file asks for resources or queues that a setup does not have."""

from billet.errors import quoted
from billet_scheduling.forward.replay import Replayed
from billet_scheduling.model.reasons import WaitReason
from billet_scheduling.state.capacity import account_of
from billet_scheduling.state.pool import Pool
from billet_services.cli.errors import BadInput
from billet_services.cli.simulate.columns import resource_options
from billet_services.cli.simulate.traces import Trace
from billet_services.formatting import in_order


def refuse_mismatches(trace: Trace, pool: Pool, where: str) -> None:
    """`where` begins the message."""
    asked = {r for job in trace.jobs for r, amount in job.size.items() if amount}
    offered = _resources_of(pool)
    if missing := in_order(asked - offered):
        kept = {r: column for r, column in trace.resources.items() if r not in missing}
        spare = in_order(offered - asked)
        if kept:
            other_way = f"read only the others, with {resource_options(kept)}"
        else:
            renamed = {next(iter(spare), "NAME"): trace.resources[missing[0]]}
            other_way = f"read the column as another resource, with {resource_options(renamed)}"
        raise BadInput(
            f"{where}the jobs ask for {' and '.join(missing)}, which no target has (they have "
            f"{', '.join(in_order(offered)) or 'nothing'}); add "
            f"{','.join(f'{r}=AMOUNT' for r in missing)} to --nodes or to the targets in -f, "
            f"or {other_way}"
        )
    if pool.queues and not any(job.queue in pool.queues for job in trace.jobs):
        raise BadInput(f"{where}no job could run: {_unknown_queue(trace.jobs[0].queue, pool)}")


def advise_on_queues(replayed: Replayed, pool: Pool) -> None:
    """Replace the rules' advice on an unknown queue, which is meant for a live pool."""
    for fate in replayed.fates:
        if fate.stopped_by and fate.stopped_by[0] == WaitReason.UNKNOWN_QUEUE:
            fate.stopped_by = WaitReason.UNKNOWN_QUEUE, _unknown_queue(fate.job.queue, pool)


def _unknown_queue(name: str, pool: Pool) -> str:
    if name in pool.queues:
        return f"queue {name} has queues below it, or lacks one above it; mend that in -f"
    advice = f"there is no queue {quoted(name)}; add it to -f, or name a column with --queue COLUMN"
    if name == "default":
        return advice
    needed = "" if "default" in pool.queues else ", which -f must then have"
    return f"{advice}. --queue '' puts every job in the queue `default`{needed}"


def _resources_of(pool: Pool) -> set[str]:
    """The resources that some target has, could grow to have, or does not check."""
    found: set[str] = set()
    for target in (t for t in pool.targets.values() if not t.removed):
        account = account_of(pool, target)
        found |= account.unchecked
        for amounts in (*account.limits, *(group.capacity for group in target.report.node_groups)):
            found.update(resource for resource, amount in amounts.items() if amount > 0)
    return found
