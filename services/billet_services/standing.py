"""How the CLI and the console say where a workload, a target or a drain stands."""

from collections import Counter

from billet import queries
from billet_services.formatting import tally

_ARRIVALS = {"adoption": "adopted", "drift": "drifted", "move": "moved"}
_DRAIN_GROUPS = {"turn": "yet to move", "protected": "yet to move", "left": "leaving"}


def phase_in_words(row: queries.WorkloadView) -> str:
    """Its phase, except that one which Billet did not place on its target is not "placed"."""
    return _ARRIVALS.get(row.arrived_by or "", row.phase) if row.phase == "placed" else row.phase


def phase_counts(found: queries.Found) -> Counter[str]:
    """How many there are of each `phase_in_words`."""
    others = Counter({word: found.arrivals.get(way, 0) for way, word in _ARRIVALS.items()})
    return Counter(found.phases) - Counter(placed=others.total()) + others


def headline(row: queries.WorkloadView) -> str:
    phase = phase_in_words(row)
    if phase in ("drifted", "moved"):
        return f"{row.workload} has {phase} from {row.came_from} to {row.target}"
    return f"{row.workload} is {phase}" + (f" on {row.target}" if row.target else "")


def remarks(row: queries.WorkloadView) -> str:
    """What the phases `placed` and `running` leave unsaid: `drifted from a, not ready`."""
    if row.phase not in ("placed", "running"):
        return ""
    said = []
    # Once it runs, only a drift is still worth a remark.
    if row.arrived_by in _ARRIVALS and (row.phase == "placed" or row.arrived_by == "drift"):
        source = f" from {row.came_from}" if row.came_from else ""
        said.append(_ARRIVALS[row.arrived_by] + source)
    if row.not_ready:
        said.append("not ready")
    return ", ".join(said)


def place_in_queue(why: queries.Explanation) -> str:
    """What follows its place in the pool's line, if other queues have workloads in that too."""
    if why.queue_position is None or why.queue_in_line == why.in_line:
        return ""
    return f", and number {why.queue_position:,} of {why.queue_in_line:,} in queue {why.queue}"


def states_in_words(target: queries.TargetView) -> list[str]:
    """Its states, with a drain that has finished as `drained`."""
    return ["drained" if s == "draining" and target.drained else s for s in target.states]


def drain_summary(drain: queries.Drain) -> str:
    if drain.is_empty:
        return f"{drain.target} is drained"
    causes = [one.cause for one in drain.staying] + [one.cause for one in drain.listed]
    counts = Counter({"leaving": len(drain.leaving)})
    counts.update(_DRAIN_GROUPS.get(cause, "cannot move") for cause in causes if cause != "unknown")
    counts["that Billet does not know"] = drain.unknown
    state = "is draining" if drain.draining else "is no longer draining"
    return f"{drain.target} {state}: {tally(+counts)}"
