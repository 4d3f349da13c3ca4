"""Reports with devices or nodes, whose totals are the sums of their parts."""

from collections import Counter


def host(box, name, *shares, **fields):
    """A target with one GPU for each share, which is what it reports as in use there."""
    fields.setdefault("requested", {"gpu": round(sum(shares), 3)})
    devices = {"gpu": {str(number): share for number, share in enumerate(shares)}}
    return box.report(name, {"gpu": len(shares), "cpu": 64}, devices=devices, **fields)


def group(name="g", /, *used, gpu=8, **fields):
    """Nodes `g0`, `g1` and so on, with this many GPUs requested on each."""
    nodes = {f"{name}{number}": {"gpu": amount} for number, amount in enumerate(used)}
    return {"name": name, "capacity": {"gpu": gpu}, "nodes": nodes} | fields


def cluster(box, name, *groups, **fields):
    capacity, requested = Counter(), Counter()
    for one in groups:
        capacity.update({r: amount * len(one["nodes"]) for r, amount in one["capacity"].items()})
        for used in one["nodes"].values():
            requested.update(used)
    return box.report(name, dict(capacity), requested=dict(requested), node_groups=groups, **fields)


def pods(count, gpu, **fields):
    return [{"count": count, "resources": {"gpu": gpu}} | fields]
