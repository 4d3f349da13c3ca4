"""Every target's rank or causes for one workload, as `explain` lists them."""

from collections.abc import Iterator

import numpy as np

from billet import queries
from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.resource_models import known, models_in, pinned
from billet_scheduling.model.workload import Workload
from billet_scheduling.select import fit
from billet_scheduling.select.choose import best_of, ranking_of
from billet_scheduling.select.filters.pods import MODEL
from billet_scheduling.select.model_choice import allowed_options, has_preference, options_for
from billet_scheduling.select.no_fit import count_causes, insufficient, split_too_finely
from billet_scheduling.select.ranking import criteria_for
from billet_scheduling.select.scope import Scope
from billet_scheduling.select.trial import Trial
from billet_scheduling.views.model_names import model_names
from billet_scheduling.views.numbers import figures, number
from billet_scheduling.views.parts import split_for
from billet_scheduling.views.ruled_out import why_not

_SCORE_DIGITS = 12


class Verdicts:
    def __init__(self, trial: Trial, workload: Workload, needs: Amounts, scope: Scope) -> None:
        room, asked = trial.room, workload.request.constraints
        self._room, self._workload, self._needs = room, workload, needs
        self._stores = trial.index.stores
        self._accepted = options_for(trial.index, asked, needs)
        self._full_store = (
            trial.full_store([(workload, needs)]) if workload.phase == "waiting" else None
        )
        # If its queues allow nothing, `quotas` says so, and the targets are judged without them.
        options = allowed_options(trial, workload, needs) or self._accepted
        self.causes = count_causes(room, workload, needs, scope, options)
        self._option_on: dict[int, Amounts] = {}
        self._eligible = self.causes.eligible
        self._scores: dict[int, float] = {}
        self._unranked = self._eligible.copy()
        # Models that the request lists are ranked one after another, and any others together.
        is_ordered = has_preference(trial.index, asked, needs)
        tiers = [[option] for option in options] if is_ordered else [options]
        bases = () if self._full_store else room.pool.policy.bases
        ranked = [row for basis in bases for tier in tiers for row in self._rank(tier, basis)]
        self.ranks = {row: rank for rank, row in enumerate(ranked, 1)}

    @property
    def counts(self) -> dict[str, int]:
        """A shared resource that is full is lacking on every eligible target."""
        if self._full_store is None:
            return self.causes.counts
        eligible = int(np.count_nonzero(self._eligible))
        return self.causes.counts | {insufficient(self._full_store.resource): eligible}

    def best_first(self) -> Iterator[int]:
        yield from self.ranks
        misses = np.flatnonzero(self._unranked)
        distances = fit.distance(self._room, self._needs, misses)
        yield from misses[np.argsort(distances, kind="stable")].tolist()
        yield from np.flatnonzero(~self._eligible).tolist()

    def verdict(self, row: int) -> queries.Verdict:
        room, name = self._room, self._room.targets.names[row]
        pods, labels = self._workload.pods, room.pool.policy.models
        option = self._option_on.get(row)
        grows = option is not None and not fit.fits_on(room, name, option, pods, Basis.CURRENT)
        models = models_in(option or {}, labels)
        return queries.Verdict(
            target=name,
            rank=self.ranks.get(row),
            causes=self._causes_on(row),
            needs_scale_up=grows,
            score=self._scores.get(row),
            free=self._free(name, Basis.CURRENT),
            free_at_ceiling=self._free(name, Basis.CEILING),
            why=why_not(room, self.causes, self._needs, row),
            split=split_for(room.parts(name), self._needs, pinned(pods, models, labels)),
            models=known(models),
        )

    def free_by_model(self) -> queries.Figures:
        room, labels = self._room, self._room.pool.policy.models
        names = dict.fromkeys(
            name for option in self._accepted for name in model_names(models_in(option, labels))
        )
        if not names:
            return {}
        # A model that its queues do not allow has its free room shown all the same.
        others = (one.first for one in self.causes.exclusions if one.by is MODEL)
        rows = np.flatnonzero(np.logical_or.reduce([self._eligible, *others])).tolist()
        free = [
            fit.available_on(room, room.targets.names[row], names, Basis.CURRENT) for row in rows
        ]
        return {name: number(sum(max(0, on_one.get(name, 0)) for on_one in free)) for name in names}

    def _causes_on(self, row: int) -> list[str]:
        """The filter that rules a target out, or else all that it lacks."""
        if not self._eligible[row]:
            return [one.by.cause for one in self.causes.exclusions if one.first[row]]
        lacking = fit.shortfall(self._room, self._room.targets.names[row], self._needs)
        if self._full_store:
            lacking.setdefault(self._full_store.resource, self._full_store.needed)
        split = (resource for resource, mask in self.causes.fragmented.items() if mask[row])
        return [*map(insufficient, lacking), *map(split_too_finely, split)]

    def _free(self, target: str, basis: Basis) -> queries.Figures:
        """What a target has available, with the shared resources that it reaches."""
        reached = self._needs.keys() & self._room.pool.targets[target].report.shared
        shared = {r: free for r in sorted(reached) if (free := self._stores.free(r)) is not None}
        return figures(fit.available_on(self._room, target, self._needs, basis) | shared)

    def _rank(self, options: list[Amounts], basis: Basis) -> list[int]:
        """The targets that have no rank yet and fit one of these options, the best first."""
        room, workload, needs = self._room, self._workload, self._needs
        before = self._unranked.copy()
        for option in options:
            fitting: Mask = fit.fits(room, option, workload.pods, self._unranked, basis)
            self._option_on |= dict.fromkeys(np.flatnonzero(fitting).tolist(), option)
            self._unranked &= ~fitting
        rows: Ints = np.flatnonzero(before & ~self._unranked)
        if not len(rows):
            return []
        ranking, keys = ranking_of(room, workload.request.constraints, needs, basis), []
        for criterion in criteria_for(room.pool.policy, ranking.constraints, needs):
            values = criterion.ranker(ranking)(rows)
            if values.dtype.kind == "f":
                values = values.round(_SCORE_DIGITS)
                self._scores |= zip(rows.tolist(), np.abs(values).round(6).tolist(), strict=True)
            keys.append(values)
        # Rounding could break a near tie differently from `best_of`, so its winner goes first.
        is_beaten = rows != best_of(ranking, rows)[0]
        ranked: list[int] = rows[np.lexsort([*reversed(keys), is_beaten])].tolist()
        return ranked
