"""The workloads of one `bundle` share a target. If they are apart, the most of them decide."""

from collections import Counter

import numpy as np

from billet_scheduling.index.changes import Change
from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.model.wording import named, some_of
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import Filter, Terms


def _homes(room: Availability, terms: Terms) -> list[str]:
    members = Counter(room.bundle(terms.constraints.bundle or "").values())
    most = max(members.values(), default=0)
    return sorted(target for target, count in members.items() if count == most)


def _away_from_it(room: Availability, terms: Terms) -> Mask:
    homes = _homes(room, terms)
    return ~room.targets.named(homes) if homes else np.zeros(len(room.targets.names), np.bool_)


def _in_words(room: Availability, terms: Terms, _rows: Ints) -> str:
    return f"bundle {named(terms.constraints.bundle or '')} is on {some_of(_homes(room, terms))}"


BUNDLE = Filter(
    cause="bundle",
    words="away from its bundle",
    detail=_in_words,
    advice="move its bundle with `billet move`",
    applies=lambda terms: terms.constraints.bundle,
    rules_out=_away_from_it,
    depends_on=lambda t: (Change.ELIGIBILITY, (Change.BUNDLE_MOVED, t.constraints.bundle or "")),
)
