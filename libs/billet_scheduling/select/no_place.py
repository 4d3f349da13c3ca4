"""Saying why one workload has no place, when both its queues and the targets may be the cause."""

from msgspec.structs import replace

from billet_scheduling.model.reasons import WaitReason
from billet_scheduling.model.workload import Wait
from billet_scheduling.select.claims import Member
from billet_scheduling.select.filters.pods import MODEL
from billet_scheduling.select.model_choice import options_for
from billet_scheduling.select.no_fit import Blocked, why_no_fit
from billet_scheduling.select.no_fit_cache import NoFitCache
from billet_scheduling.select.quota import Excess
from billet_scheduling.select.scope import Scope
from billet_scheduling.select.trial import Trial

_MOST_MODELS_NAMED = 3


def why_no_place(
    trial: Trial, member: Member, scope: Scope, cache: NoFitCache | None = None
) -> Blocked:
    """Give a `cache` only with an empty trial."""
    workload, needs = member.workload, member.needs
    if excesses := trial.excesses(workload, needs):
        return Blocked(excesses[0].wait)
    if store := trial.full_store([(workload, needs)]):
        return Blocked(store.wait())
    allowed, barred = [], []
    for option in options_for(trial.index, workload.request.constraints, needs):
        if excesses := trial.excesses(workload, option):
            barred.append(excesses[0])
        else:
            allowed.append(option)
    if barred and not allowed:
        return Blocked(_quota_wait(barred))
    why = cache.why_no_fit if cache else why_no_fit
    blocked = why(trial.room, workload, needs, scope, allowed)
    wait = blocked.wait
    if not barred:
        return blocked
    if wait.reason == WaitReason.NO_ELIGIBLE_TARGET and MODEL.cause in wait.detail:
        return Blocked(_quota_wait(barred))
    message = f"{wait.message}. As for another model, it {_in_words(barred)}"
    return replace(blocked, wait=replace(wait, message=message))


def _quota_wait(barred: list[Excess]) -> Wait:
    nearest = min(barred, key=lambda excess: excess.is_lasting)
    return Wait(WaitReason.QUOTA, f"{_in_words(barred)}. To place it, {nearest.advice}")


def _in_words(barred: list[Excess]) -> str:
    return "; or it ".join(excess.words for excess in barred[:_MOST_MODELS_NAMED])
