"""Makes a report fit the contract's limits, by leaving out what matters least. Pure."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from billet import limits
from billet.messages import CapacityReported, WorkloadDetails

_PAST_THE_LIMIT = f"the report would pass {limits.MESSAGE_BYTES // 1024} KiB"
_ALIAS_LENGTH = 6


class Shrunk(NamedTuple):
    report: CapacityReported
    warning: str | None = None
    """It has no figure that changes from round to round, so that it is logged once."""


def shrink(report: CapacityReported) -> Shrunk:
    """The fullest form that fits, or else the totals, even if those are too large."""
    if not report.node_groups and not report.details:
        return Shrunk(report)
    if excess := _past_a_count(report):
        return _totals(report, excess)
    fitting = (form for form in _forms(report) if _size(form.report) <= limits.MESSAGE_BYTES)
    return next(fitting, None) or _totals(report, _PAST_THE_LIMIT)


def totals_only(report: CapacityReported) -> CapacityReported:
    return replace(report, node_groups=[], details={})


def _past_a_count(report: CapacityReported) -> str | None:
    groups = report.node_groups
    if sum(len(group.nodes) for group in groups) > limits.NODES:
        return f"there are more than {limits.NODES:,} nodes"
    if len(groups) > limits.NODE_GROUPS:
        return f"the nodes' labels, taints and sizes make more than {limits.NODE_GROUPS:,} groups"
    if any(len(group.taints) > limits.ITEMS for group in groups):
        return f"a node has more than {limits.ITEMS} taints"
    return None


def _totals(report: CapacityReported, cause: str) -> Shrunk:
    effect = "it has only totals and sizes, and a pod may be placed where no node has room for it"
    return Shrunk(_with_sizes_that_fit(totals_only(report), report), _warning(effect, cause))


def _forms(report: CapacityReported) -> Iterator[Shrunk]:
    yield Shrunk(report)
    report = _with_aliases(report)
    yield Shrunk(report, _warning("it has short aliases for the nodes' names"))
    bare = _without_sizes(report)
    effect = "it leaves out some workloads' sizes, which stay as Billet last knew them"
    yield Shrunk(_with_sizes_that_fit(bare, report), _warning(effect))
    effect = "it leaves out all sizes, and some workloads' nodes, which no eviction frees"
    yield Shrunk(_with_details_that_fit(bare), _warning(effect))


def _warning(effect: str, cause: str = _PAST_THE_LIMIT) -> str:
    return f"{cause}, so {effect}; to report all, split the cluster into targets with --selector"


def _with_aliases(report: CapacityReported) -> CapacityReported:
    """Names are half of a large report, and to Billet they only tell the nodes apart."""
    names = {name for group in report.node_groups for name in group.nodes}
    names.update(name for one in report.details.values() for name in one.nodes)
    aliases = {name: _alias(name) for name in names}
    uses = Counter(aliases.values())
    short = {name: alias if uses[alias] == 1 else name for name, alias in aliases.items()}
    return replace(
        report,
        node_groups=[
            replace(group, nodes={short[name]: taken for name, taken in group.nodes.items()})
            for group in report.node_groups
        ],
        details={
            workload: replace(one, nodes={short[name]: held for name, held in one.nodes.items()})
            for workload, one in report.details.items()
        },
    )


def _alias(name: str) -> str:
    """It starts with a character that no node's name has, and is the same in every report."""
    return "~" + base64.b64encode(hashlib.sha256(name.encode()).digest()).decode()[:_ALIAS_LENGTH]


def _without_sizes(report: CapacityReported) -> CapacityReported:
    details = {
        w: WorkloadDetails(nodes=one.nodes) for w, one in report.details.items() if one.nodes
    }
    return replace(report, details=details)


def _with_sizes_that_fit(bare: CapacityReported, full: CapacityReported) -> CapacityReported:
    """Workloads on the most nodes come first, since a wrong size matters most for them."""
    details = dict(bare.details)
    room = limits.MESSAGE_BYTES - _size(replace(bare, details={"": WorkloadDetails()} | details))
    for workload, one in sorted(full.details.items(), key=lambda each: -len(each[1].nodes)):
        before = details.get(workload)
        after = replace(one, nodes=before.nodes if before else {})
        more = _size(after) - _size(before) if before else _size({workload: after})
        if one.resources and more <= room:
            room -= more
            details[workload] = after
    return replace(bare, details=details)


def _with_details_that_fit(report: CapacityReported) -> CapacityReported:
    """Not-ready workloads come first: without its nodes, Billet lays out one's pods again."""
    not_ready = set(report.not_ready)
    sizes = {workload: _size({workload: one}) for workload, one in report.details.items()}
    room = limits.MESSAGE_BYTES - _size(replace(report, details={"": WorkloadDetails()}))
    kept = {}
    for workload in sorted(sizes, key=lambda w: (w not in not_ready, sizes[w], w)):
        if sizes[workload] <= room:
            room -= sizes[workload]
            kept[workload] = report.details[workload]
    return replace(report, details=kept)


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))
