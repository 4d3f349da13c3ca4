"""A gang stays in one domain (`together_by`), and a group is kept apart (`max_per_domain`)."""

import numpy as np

from billet_scheduling.index.changes import Change
from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.model.workload import Constraints
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import Filter, Terms, eligibility


def members_in_domain(room: Availability, asked: Constraints) -> Ints:
    """How many of the group are in each target's domain. With no label, each target is a domain."""
    members = room.guests(asked.group)
    if asked.spread_by is None:
        return members
    return room.targets.labels.domains(asked.spread_by).sum_per_domain(members)


def _outside_domain(room: Availability, terms: Terms) -> Mask:
    assert terms.scope.together_by
    domains, domain = room.targets.labels.domains(terms.scope.together_by), terms.scope.domain
    return domains.unlabelled if domain is None else ~domains.having((domain,))


def _too_crowded(room: Availability, terms: Terms) -> Mask:
    asked, ruled_out = terms.constraints, np.zeros(len(room.targets.names), np.bool_)
    if asked.spread_by is not None:
        ruled_out |= room.targets.labels.domains(asked.spread_by).unlabelled
    if asked.max_per_domain is not None:
        ruled_out |= members_in_domain(room, asked) >= asked.max_per_domain
    return ruled_out


GANG_DOMAIN = Filter(
    cause="spread",
    words="outside its spread or its gang's domain",
    applies=lambda terms: terms.scope.together_by,
    rules_out=_outside_domain,
    depends_on=eligibility,
)
GROUP_SPREAD = Filter(
    cause=GANG_DOMAIN.cause,
    words=GANG_DOMAIN.words,
    applies=lambda terms: terms.constraints.group,
    rules_out=_too_crowded,
    depends_on=lambda t: (Change.ELIGIBILITY, (Change.GROUP_MOVED, t.constraints.group or "")),
)
