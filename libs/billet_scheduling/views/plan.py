"""What some messages would do. The pool that is passed in is changed: give it a copy."""

from collections.abc import Iterable
from typing import Any

from billet import queries
from billet_scheduling.model.workload import Workload
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.config.changes import Records, changes, records_of
from billet_scheduling.views.current_waits import Waits
from billet_scheduling.views.dry_run import DryRun
from billet_scheduling.views.targets import summarize, target_figures
from billet_scheduling.views.workloads import row_of


def plan(pool: Pool, request: queries.PlanRequest) -> queries.Plan:
    before, records = Before(pool), records_of(pool)
    dry_run = DryRun(pool, request.strategy)
    dry_run.play(request.messages)
    keys = touched(before.workloads, dry_run)
    return queries.Plan(
        **before.compared_with(dry_run, keys),
        warnings=dry_run.warnings(),
        config=_config_changes(records, pool, request.messages),
    )


def _config_changes(
    before: Records, pool: Pool, messages: list[dict[str, Any]]
) -> list[queries.ConfigChange]:
    """A report also creates its target, but that is no change of configuration."""
    named = {str(m.get("name")).lower() for m in messages if m.get("type") == "target.configured"}
    return [
        one
        for one in changes(before, records_of(pool))
        if (one.kind, one.change) != ("target", "created") or one.name in named
    ]


def touched(before: dict[str, Workload], dry_run: DryRun) -> Iterable[str]:
    """The keys of the workloads that the messages named, then of any other that changed."""
    changed = (k for k, now in dry_run.workloads.items() if _differs(before.get(k), now))
    return dry_run.named | dict.fromkeys(sorted(changed))


def outcomes(
    before: dict[str, Workload], dry_run: DryRun, keys: Iterable[str]
) -> list[queries.Outcome]:
    pool, waits = dry_run.pool, Waits(lambda: dry_run.agenda.index)
    workloads = dry_run.workloads
    return [
        queries.Outcome(
            **row_of(pool, workloads[key], waits),
            phase_before=before[key].phase if key in before else None,
            target_before=before[key].target if key in before else None,
        )
        for key in keys
    ]


class Before:
    """A pool as it stood. Records are immutable, so keeping them is enough."""

    def __init__(self, pool: Pool) -> None:
        targets = target_figures(pool)
        self.workloads = dict(pool.workloads)
        self._summary = summarize(pool, targets)
        self._targets = {figures.target.name: figures for figures in targets}

    def compared_with(self, dry_run: DryRun, keys: Iterable[str]) -> dict[str, Any]:
        """The fields of `queries.Plan`."""
        pool = dry_run.pool
        targets = {figures.target.name: figures for figures in target_figures(pool)}
        pairs = (
            (n, self._targets.get(n), targets.get(n)) for n in sorted({*targets, *self._targets})
        )
        return {
            "workloads": outcomes(self.workloads, dry_run, keys),
            "rejected": dry_run.rejected,
            "before": self._summary,
            "after": summarize(pool, list(targets.values())),
            "targets": [
                queries.TargetChange(
                    name=name,
                    before=old.shown() if old else None,
                    after=new.shown() if new else None,
                )
                for name, old, new in pairs
                if old != new
            ],
            "targets_in_use": sum(bool(figures.guests) for figures in targets.values()),
        }


def _differs(old: Workload | None, new: Workload) -> bool:
    return old is not new and (old is None or _place_of(old) != _place_of(new))


def _place_of(workload: Workload) -> tuple[object, ...]:
    reason = workload.wait.reason if workload.wait else None
    resizes = workload.size, workload.resize is None, workload.next_resize is None
    return workload.phase, workload.target, workload.moving_to, workload.attempt, reason, resizes
