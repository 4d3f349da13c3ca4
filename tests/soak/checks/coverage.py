"""What must have happened, and been judged, for a run to say anything about each feature."""

UNUSED = "a long run checks every feature"
ENOUGH_MINUTES = 10
"""From this length, a run fails if it never checked one of these. A shorter one only says so."""

_ALWAYS = ("answers", "reports", "placements", "evictions: preempt")
_BY_FEATURE = {
    "queues": ("quotas held", "waits for quota", "evictions: reclaim"),
    "gangs": ("gangs placed", "gangs evicted"),
    "probes": ("probes", "probes granted", "probes cancelled"),
    "devices": ("devices given",),
    "nodes": ("pods laid out",),
    "moves": ("evictions: requested", "evictions: drain", "live moves", "moves by restart"),
    "resizes": ("growths in place", "shrinks", "evictions: resize"),
    "rebalancing": ("evictions: rebalance",),
    "history": ("stays", "sums of usage"),
    "http": ("HTTP replies", "HTTP events"),
}


def never_checked(loads, checked):
    """What these loads should have led to, and the counts in `checked` lack."""
    features = {feature for load in loads for feature in load.features}
    wanted = [*_ALWAYS * bool(loads), *(what for f in sorted(features) for what in _BY_FEATURE[f])]
    return [what for what in wanted if not checked[what]]
