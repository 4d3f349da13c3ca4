"""When a workload will start, in words."""

from datetime import datetime, tzinfo

from billet import queries
from billet_scheduling.model.wording import some_of
from billet_services.formatting import counted, time_span, timestamp

_WHY_NOT_IN_BRIEF = {
    "expires": "expires first",
    "blocked": "not as things are",
    "too_far": "not worked out",
    "failed": "not worked out",
}
_WHY_NOT = {
    "expires": "it would not start before its wait_timeout runs out",
    "blocked": "no workload's end would let it start",
    "too_far": "its start is further ahead than could be worked out in time",
    "failed": "a rule failed on the way; the query service's log says where",
}


def start_in_brief(row: queries.Upcoming, now: datetime) -> str:
    """`in 1h5m`, `depends on a, b and 3 more`, or a few words on why there is no estimate."""
    if row.estimated_start:
        seconds = (row.estimated_start - now).total_seconds()
        return f"in {time_span(seconds)}" if seconds >= 1 else "now"
    if row.depends_on_total:
        return f"depends on {_named(row, 2)}"
    return _WHY_NOT_IN_BRIEF.get(row.no_estimate or "", "")


def start_in_words(row: queries.Upcoming, now: datetime, zone: tzinfo | None = None) -> str:
    """A sentence, or nothing if it has a place or no estimate was asked for."""
    if row.estimated_start:
        when = f"{timestamp(row.estimated_start, zone)} ({start_in_brief(row, now)})"
        return f"estimated start: {when}, if durations hold and nothing new goes first"
    if row.depends_on_total:
        has, its = ("has", "its") if row.depends_on_total == 1 else ("have", "their")
        kinds = {one.overrun for one in row.depends_on}
        if len(row.depends_on) < row.depends_on_total or len(kinds) > 1:
            why = "with no known end"
        else:
            why = f"which {has} " + (f"overrun {its} duration" if True in kinds else "no duration")
        return f"no estimated start: it depends on {_named(row, len(row.depends_on))}, {why}"
    why = _WHY_NOT.get(row.no_estimate or "", "")
    return f"no estimated start: {why}" if why else ""


def _named(row: queries.Upcoming, most: int) -> str:
    """What it depends on. A token confined to queues gets only a count of other queues' ones."""
    names = [one.workload for one in row.depends_on[:most]]
    total = row.depends_on_total
    return some_of(names, total=total) if names else counted(total, "workload")
