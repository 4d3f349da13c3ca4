"""The search for a claim's targets, with none of the checks that `try_claim` adds."""

from functools import partial

from billet_scheduling.select.choose import choose_target
from billet_scheduling.select.claims import Claim
from billet_scheduling.select.gang_packing import pack_claim
from billet_scheduling.select.model_choice import choose_with_model
from billet_scheduling.select.score_cache import ScoreCache
from billet_scheduling.select.trial import Assignment, Trial


def find_targets(start: Trial, claim: Claim, cache: ScoreCache | None = None) -> list[Assignment]:
    """The best targets for all of a claim, or none. Give a `cache` only with an empty trial."""
    if len(claim.members) > 1:
        trial = pack_claim(start, claim)
        return trial.assignments[len(start.assignments) :] if trial else []
    (member,) = claim.members
    choose = cache.choose if cache else partial(choose_target, start.room)
    workload, needs, scope = member.workload, member.needs, claim.scope
    if start.pool.policy.models:
        choice = choose_with_model(start, workload, needs, lambda one: choose(workload, one, scope))
    else:
        choice = choose(workload, needs, scope)
    return [Assignment(workload, choice)] if choice else []
