"""The pool as it will be after a decision, once the moves and evictions under way are done."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, Self

from msgspec.structs import replace

from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.holds import holds
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.failover.catalogue import Catalogue, Line
from billet_scheduling.select.trial import Assignment, Trial


class Outlook:
    def __init__(
        self,
        index: PoolIndex,
        leaving: tuple[Workload, ...] = (),
        arriving: tuple[Assignment, ...] = (),
        growing: Workload | None = None,
    ) -> None:
        """A workload that moves is both `leaving` and `arriving`. One that grows has its resize."""
        self.index, self.leaving, self.arriving, self.growing = index, leaving, arriving, growing
        self.base: Outlook | None = None
        """The same outlook without its last arrivals. Several can share the trial of one base."""

    @classmethod
    def of(cls, trial: Trial) -> Self:
        victims = [(w, victim.to) for victim in trial.victims for w in victim.workloads]
        moved = (Assignment(workload, to) for workload, to in victims if to)
        leaving = (*trial.given_back, *(workload for workload, _ in victims))
        return cls(trial.index, leaving, (*moved, *trial.assignments))

    def after(self, assignments: Iterable[Assignment]) -> Self:
        """With these placements or moves too."""
        new, gone = tuple(assignments), {workload.key for workload in self.leaving}
        movers = (w for w, _ in new if w.held_targets and w.key not in gone)
        stored = (self.index.pool.workloads[workload.key] for workload in movers)
        return type(self)(self.index, (*self.leaving, *stored), (*self.arriving, *new))

    def elsewhere(self, found: list[Assignment], targets: list[str]) -> list["Outlook"]:
        """For each of these targets, the outlook `after` the assignments if they all went there."""
        base = Outlook(self.index, self.after(found).leaving, self.arriving)
        outlooks = []
        for name in targets:
            there = (Assignment(workload, replace(to, target=name)) for workload, to in found)
            outlooks.append(Outlook(self.index, base.leaving, (*base.arriving, *there)))
            outlooks[-1].base = base
        return outlooks

    @property
    def is_as_it_is(self) -> bool:
        return not (self.leaving or self.arriving or self.growing)

    @cached_property
    def trial(self) -> Trial:
        trial = Trial(self.index, include_releasing=True).give_back(self.leaving)
        for assignment in self.arriving:
            trial.assign(*assignment)
        if self.growing and (target := self.growing.target):
            trial.room.free(target, holds(self.index.pool.workloads[self.growing.key]).occupied)
            trial.room.free(target, holds(self.growing).occupied, -1)
        return trial

    def line(self, catalogue: Catalogue, domain: str) -> Line:
        """The workloads that need cover in a domain."""
        line, domain_of = catalogue.line(domain), catalogue.domain_of
        growing = [self.growing] if self.growing else []
        gone = {w.key for w in (*self.leaving, *growing) if domain_of.get(w.home or "") == domain}
        come = [w for w, to in self.arriving if domain_of.get(to.target) == domain]
        come += (w for w in growing if w.key in gone)
        if not (gone or come):
            return line
        kept = (restart for restart in line.restarts if restart.workload.key not in gone)
        covered = (workload for workload in come if not workload.request.preemptible)
        return Line((*kept, *catalogue.restarts_of(covered, domain)))


class Case(NamedTuple):
    """One loss, in one outlook."""

    outlook: Outlook
    lost: list[str]
    line: Line
