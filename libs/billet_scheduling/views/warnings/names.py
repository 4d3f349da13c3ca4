"""Names of resources, labels and values that no target has."""

from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches

from billet_scheduling.model.resource_models import resource_of
from billet_scheduling.model.wording import named, some_of
from billet_scheduling.model.workload import Match
from billet_scheduling.views.warnings.finding import Finding
from billet_scheduling.views.warnings.inventory import Inventory

_LIKENESS = 0.75
"""It is low enough to take `zoen` for `zone`, and too high to take `gpu` for `cpu`."""
_SHORTEST_ABBREVIATION = 3


def unknown_resources(fleet: Inventory, field: str, names: Iterable[str]) -> Iterator[Finding]:
    for name in names:
        known = fleet.models if resource_of(name, fleet.model_labels) else fleet.resources
        if not fleet.is_empty and name not in known:
            hint = _hint(name, known or fleet.resources)
            if ":" in name and (base := name.partition(":")[0]) in known and not fleet.model_labels:
                hint = f"for a model of {named(base)}, set `models` in pool.configured"
            message = f"no target has the resource {named(name)}; {hint}"
            yield Finding("unknown_resource", f"{field}: {message}")


def unknown_label(fleet: Inventory, field: str, label: str | None) -> Iterator[Finding]:
    if label is not None and not fleet.is_empty and label not in fleet.labels:
        message = f"no target has the label {named(label)}; {_hint(label, fleet.labels)}"
        yield Finding("unknown_label", f"{field}: {message}")


def unknown_labels_and_values(
    fleet: Inventory, field: str, match: Match, *, of_nodes: bool = False
) -> Iterator[Finding]:
    if fleet.is_empty:
        return
    labels, owner = (fleet.node_labels, "node") if of_nodes else (fleet.labels, "target")
    for label, values in match:
        if (known := labels.get(label)) is None:
            hint = _hint(label, labels)
            if label in fleet.node_labels:
                hint = "nodes have it, so put it in the selector of its pods"
            yield Finding(
                "unknown_label", f"{field}: no {owner} has the label {named(label)}; {hint}"
            )
        elif missing := [value for value in values if value not in known]:
            message = f"no {owner} has {named(label)}={some_of(missing, 'or')}"
            yield Finding("unknown_value", f"{field}: {message}; {_hint(missing[0], known)}")


def _hint(name: str, known: Collection[str]) -> str:
    if near := near_name(name, known):
        return f"did you mean {named(near)}?"
    return f"the targets have {some_of(sorted(known))}"


def near_name(name: str, known: Collection[str]) -> str | None:
    """The known name that this one is most likely a misspelling or a short form of."""
    wanted, by_lower = name.lower(), {one.lower(): one for one in sorted(known)}
    if wanted in by_lower:
        return by_lower[wanted]
    # The part after the slash is what people call `nvidia.com/gpu`.
    by_end = {lower.rpartition("/")[2]: one for lower, one in by_lower.items()}
    end = wanted.rpartition("/")[2]
    for text, candidates in ((wanted, by_lower), (end, by_end)):
        if close := get_close_matches(text, candidates, 1, _LIKENESS):
            return candidates[close[0]]
    if len(end) < _SHORTEST_ABBREVIATION:
        return None
    alike = (one for e, one in by_end.items() if e.startswith(end) or sorted(e) == sorted(end))
    return next(alike, None)
