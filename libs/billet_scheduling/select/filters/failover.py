"""A target is ruled out if the failover test has found that the pool must keep its room."""

from billet_scheduling.index.changes import Change
from billet_scheduling.index.columns import Ints
from billet_scheduling.model.policy import Policy
from billet_scheduling.model.wording import named, some_of
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import Filter, Terms


def loss_in_words(policy: Policy, domains: list[str]) -> str:
    label = "" if policy.survive_loss_of == "name" else f"{named(policy.survive_loss_of or '')}="
    return f"a workload would have nowhere to go if {label}{some_of(domains, 'or')} were lost"


def _in_words(room: Availability, terms: Terms, rows: Ints) -> str:
    names = {room.targets.names[row] for row in rows}
    domains = sorted({domain for name, domain in terms.scope.unsafe if domain and name in names})
    if not domains:
        return "the search for a safe target gave up"
    return loss_in_words(room.pool.policy, domains)


FAILOVER = Filter(
    cause="failover",
    words="kept for failover",
    detail=_in_words,
    advice="free some room or add a target",
    applies=lambda terms: terms.scope.unsafe,
    rules_out=lambda room, terms: room.targets.named(name for name, _ in terms.scope.unsafe),
    depends_on=lambda _: (Change.COVER,),
    keeps_room=True,
)
