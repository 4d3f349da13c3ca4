"""A gang stays in one domain (`together_by`), and a group is kept apart (`max_per_domain`)."""

import numpy as np

from billet_scheduling.index.changes import Change
from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.model.wording import named
from billet_scheduling.model.workload import Constraints
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import Filter, Terms, eligibility


def members_in_domain(room: Availability, asked: Constraints) -> Ints:
    """How many of the group are in each target's domain. With no label, each target is a domain."""
    members = room.guests(asked.group)
    if asked.spread_by is None:
        return members
    return room.targets.labels.domains(asked.spread_by).sum_per_domain(members)


def _without_label(room: Availability, label: str | None) -> Mask:
    assert label
    return room.targets.labels.domains(label).unlabelled


def _outside_domain(room: Availability, terms: Terms) -> Mask:
    label, domain = terms.scope.together_by, terms.scope.domain
    assert label and domain is not None
    return ~room.targets.labels.domains(label).having((domain,))


def _gang_domain_in_words(_room: Availability, terms: Terms, _rows: Ints) -> str:
    label, domain = terms.scope.together_by or "", terms.scope.domain or ""
    return f"its gang must stay in {named(label)}={named(domain)}"


def _too_crowded(room: Availability, terms: Terms) -> Mask:
    asked = terms.constraints
    if asked.max_per_domain is None:
        return np.zeros(len(room.targets.names), np.bool_)
    return members_in_domain(room, asked) >= asked.max_per_domain


def _most_in_words(_room: Availability, terms: Terms, _rows: Ints) -> str:
    asked = terms.constraints
    group, domain = named(asked.group or ""), named(asked.spread_by or "target")
    return f"group {group} may have only {asked.max_per_domain} per {domain}"


GANG_LABEL = Filter(
    cause="spread",
    words="missing a label",
    detail=lambda _, t, __: f"its gang's together_by needs {named(t.scope.together_by or '')}",
    advice="give the targets the label of together_by",
    applies=lambda terms: terms.scope.together_by and terms.scope.domain is None,
    rules_out=lambda room, terms: _without_label(room, terms.scope.together_by),
    depends_on=eligibility,
    is_lasting=True,
)
GANG_DOMAIN = Filter(
    cause=GANG_LABEL.cause,
    words="away from the rest of its gang",
    detail=_gang_domain_in_words,
    advice="request the gang anew without together_by",
    applies=lambda terms: terms.scope.together_by and terms.scope.domain is not None,
    rules_out=_outside_domain,
    depends_on=eligibility,
)
GROUP_LABEL = Filter(
    cause=GANG_LABEL.cause,
    words="missing a label",
    detail=lambda _, t, __: f"its spread_by needs {named(t.constraints.spread_by or '')}",
    advice="give the targets the label of spread_by",
    applies=lambda terms: terms.constraints.group and terms.constraints.spread_by is not None,
    rules_out=lambda room, terms: _without_label(room, terms.constraints.spread_by),
    depends_on=eligibility,
    is_lasting=True,
)
GROUP_SPREAD = Filter(
    cause=GANG_LABEL.cause,
    words="at the limit for its group",
    detail=_most_in_words,
    advice="raise its max_per_domain, or add a target away from its group",
    applies=lambda terms: terms.constraints.group,
    rules_out=_too_crowded,
    depends_on=lambda t: (Change.ELIGIBILITY, (Change.GROUP_MOVED, t.constraints.group or "")),
)
