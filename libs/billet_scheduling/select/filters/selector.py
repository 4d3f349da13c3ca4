"""A target must match all of the workload's `selector`, and none of its `avoid`."""

from itertools import islice

import numpy as np

from billet_scheduling.index.columns import Ints
from billet_scheduling.index.labels import Domains
from billet_scheduling.model.wording import named, some_of
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import Filter, Terms, eligibility

_MOST_LABELS_NAMED = 2


def _mismatches(room: Availability, terms: Terms, rows: Ints) -> str:
    """`asked for zone=c, found zone=a and b`."""
    said = []
    for label, values in terms.constraints.selector:
        domains = room.targets.labels.domains(label)
        if len(failing := rows[~domains.having(values)[rows]]):
            name, others = named(label), _values_on(domains, failing)
            found = f"{name}={some_of(others)}" if others else f"no label {name}"
            said.append(f"asked for {name}={some_of(values, 'or')}, found {found}")
        if len(said) == _MOST_LABELS_NAMED:
            break
    return "; ".join(said)


def _avoided(room: Availability, terms: Terms, rows: Ints) -> str:
    """`it avoids zone=a`."""
    found = []
    for label, values in terms.constraints.avoid:
        domains = room.targets.labels.domains(label)
        if len(having := rows[domains.having(values)[rows]]):
            found.append(f"{named(label)}={some_of(_values_on(domains, having))}")
    return f"it avoids {'; '.join(islice(found, _MOST_LABELS_NAMED))}"


def _values_on(domains: Domains, rows: Ints) -> list[str]:
    values = list(domains.values)  # They are in the order of their codes, which start at 1.
    codes = np.flatnonzero(np.bincount(domains.codes[rows])[1:])
    return list(map(values.__getitem__, codes.tolist()))


SELECTOR = Filter(
    cause="selector",
    words="not matching its selector",
    detail=_mismatches,
    advice="change its selector or a target's labels",
    applies=lambda terms: terms.constraints.selector,
    rules_out=lambda room, terms: room.targets.labels.lacking(terms.constraints.selector),
    depends_on=eligibility,
    is_lasting=True,
)
AVOID = Filter(
    cause=SELECTOR.cause,
    words="with an unwanted label",
    detail=_avoided,
    advice="change what it avoids",
    applies=lambda terms: terms.constraints.avoid,
    rules_out=lambda room, terms: room.targets.labels.matches(terms.constraints.avoid) > 0,
    depends_on=eligibility,
    is_lasting=True,
)
