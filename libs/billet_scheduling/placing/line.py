"""The waiting workloads, in cohorts of one shape, and what each cohort is waiting for.

If the first of a cohort cannot be placed, none can. So a cohort is tried once, and then sleeps
until something happens that could help it.
"""

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable
from itertools import count

from msgspec import Struct

from billet_scheduling.model.amounts import Amounts, needs_of
from billet_scheduling.model.workload import Request, Wait, Workload
from billet_scheduling.placing.crews import Crews
from billet_scheduling.placing.queues import QueueTree
from billet_scheduling.state.pool import Pool

Topic = str | tuple[str, str]
ELIGIBILITY, ANY_ROOM, QUOTA = "eligibility", "any room", "quota"


class Cohort(Struct, eq=False):
    number: int
    shape: Hashable
    request: Request
    """Of one member. All are alike in what scheduling reads."""
    needs: Amounts
    members: list[tuple[int, str]] = []
    """Arrival and key, in order."""
    wait: Wait | None = None
    untold: set[tuple[int, str]] = set()
    """The members that may not have been told `wait`."""
    demanding: int = 0
    """How many members are counted in the queue's demand."""
    topics: tuple[Topic, ...] = ()
    has_thresholds: bool = False

    @property
    def place(self) -> tuple[int, int]:
        return -self.request.priority, self.members[0][0]


def shape_of(workload: Workload) -> Hashable:
    request = workload.request
    return (
        tuple(request.resources.items()),
        request.constraints,
        request.gates,
        request.queue,
        request.priority,
        request.preemptible,
        request.gang,
        workload.restraint is None,
        (workload.skips and frozenset(workload.skips.items())) or None,
        (workload.departures and frozenset(workload.departures)) or None,
    )


class Line:
    def __init__(self, pool: Pool, crews: Crews, tree: QueueTree | None) -> None:
        self._pool, self._crews, self._tree = pool, crews, tree
        self.cohorts: dict[Hashable, Cohort] = {}
        self.cohort_of: dict[str, Cohort] = {}
        self.untried: set[Cohort] = set()
        self.unannounced: set[str] = set()
        """The keys of those who joined in this round, and have had no event since."""
        self.sleeping: dict[Topic, set[Cohort]] = {}
        self._of_gang: dict[str, set[Cohort]] = {}
        self._gang_states: dict[str, tuple[int, bool, int]] = {}
        self._thresholds: dict[str, list[tuple[int, int, Cohort]]] = {}
        self._numbers = count()

    def head(self, cohort: Cohort) -> Workload:
        return self._pool.workloads[cohort.members[0][1]]

    def with_its_gang(self, cohort: Cohort) -> list[Cohort]:
        """The cohorts that share this one's fate."""
        gang = cohort.request.gang
        if gang is None or cohort.request.gates or not self._crews.missing(gang.name):
            return [cohort]
        mates = (mate for mate in self._of_gang[gang.name] if not mate.request.gates)
        return sorted(mates, key=lambda mate: mate.place)

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        joining = new if new and new.phase == "waiting" else None
        shape = joining and shape_of(joining)
        cohort = None
        if old and old.phase == "waiting":
            self.unannounced.discard(old.key)
            cohort = self.cohort_of[old.key]
            if not joining or cohort.shape != shape or old.arrival != joining.arrival:
                self._leave(cohort, old)
                cohort = None
        if joining:
            is_new = cohort is None
            cohort = cohort or self._join(shape, joining)
            if joining.wait is None:
                self.unannounced.add(joining.key)
            if is_new or not (
                joining.wait and cohort.wait and joining.wait.tells_the_same(cohort.wait)
            ):
                cohort.untold.add((joining.arrival, joining.key))
                self.untried.add(cohort)

    def gang_changed(self, name: str) -> None:
        """Wake a gang's waiting members if what they must do together has changed."""
        if name not in self._of_gang:
            return
        crew, incomplete = self._crews.by_name[name], self._crews.is_incomplete(name)
        missing = self._crews.missing(name)
        state = (missing, incomplete, len(crew.ready) if missing and not incomplete else 0)
        if self._gang_states.get(name) != state:
            self._gang_states[name] = state
            self.untried |= self._of_gang[name]
            for cohort in self._of_gang[name]:
                self._count(cohort)

    def default_size_changed(self) -> None:
        for cohort in self.cohorts.values():
            needs = needs_of(self._pool.size_of(self.head(cohort)))
            if needs != cohort.needs:
                self._forget_needs(cohort)
                cohort.needs = needs
                self._count(cohort)
                self.untried.add(cohort)

    def sleep(self, cohort: Cohort, topics: tuple[Topic, ...]) -> None:
        """Leave a cohort until one of these topics comes up, or a target gets room for it."""
        self.untried.discard(cohort)
        self._subscribe(cohort, topics)
        if ELIGIBILITY in topics and not cohort.has_thresholds:
            cohort.has_thresholds = True
            for resource, amount in cohort.needs.items():
                insort(self._thresholds.setdefault(resource, []), (amount, cohort.number, cohort))

    def wake(self, topic: Topic) -> None:
        self.untried.update(self.sleeping.pop(topic, ()))

    def wake_all(self) -> None:
        self.untried.update(self.cohorts.values())

    def wake_for(self, rises: Iterable[tuple[str, int, int]]) -> None:
        """Wake the cohorts for which a target that was short of a resource no longer is."""
        for resource, before, after in rises:
            if needing := self._thresholds.get(resource):
                start, end = bisect_left(needing, (before + 1,)), bisect_left(needing, (after + 1,))
                self.untried.update(cohort for _, _, cohort in needing[start:end])

    def _join(self, shape: Hashable, workload: Workload) -> Cohort:
        cohort = self.cohorts.get(shape)
        if cohort is None:
            needs = needs_of(self._pool.size_of(workload))
            cohort = self.cohorts[shape] = Cohort(
                next(self._numbers), shape, workload.request, needs
            )
            if gang := workload.request.gang:
                self._of_gang.setdefault(gang.name, set()).add(cohort)
        insort(cohort.members, (workload.arrival, workload.key))
        self.cohort_of[workload.key] = cohort
        self._count(cohort)
        return cohort

    def _leave(self, cohort: Cohort, workload: Workload) -> None:
        member = (workload.arrival, workload.key)
        del cohort.members[bisect_left(cohort.members, member)], self.cohort_of[workload.key]
        cohort.untold.discard(member)
        if cohort.members:
            self._count(cohort)
            return
        del self.cohorts[cohort.shape]
        self.untried.discard(cohort)
        self._forget_needs(cohort)
        self._subscribe(cohort, ())
        if gang := cohort.request.gang:
            self._of_gang[gang.name].remove(cohort)
            if not self._of_gang[gang.name]:
                del self._of_gang[gang.name]
                self._gang_states.pop(gang.name, None)

    def _count(self, cohort: Cohort) -> None:
        if self._tree is None:
            return
        request = cohort.request
        is_aside = request.gates or (request.gang and self._crews.is_incomplete(request.gang.name))
        demanding = 0 if is_aside else len(cohort.members)
        self._tree.count_waiting(request.queue, cohort.needs, demanding - cohort.demanding)
        cohort.demanding = demanding

    def _forget_needs(self, cohort: Cohort) -> None:
        if self._tree:
            self._tree.count_waiting(cohort.request.queue, cohort.needs, -cohort.demanding)
            cohort.demanding = 0
        if cohort.has_thresholds:
            cohort.has_thresholds = False
            for resource, amount in cohort.needs.items():
                needing = self._thresholds[resource]
                del needing[bisect_left(needing, (amount, cohort.number))]

    def _subscribe(self, cohort: Cohort, topics: tuple[Topic, ...]) -> None:
        for topic in cohort.topics:
            if sleepers := self.sleeping.get(topic):
                sleepers.discard(cohort)
                if not sleepers:
                    del self.sleeping[topic]
        cohort.topics = topics
        for topic in topics:
            self.sleeping.setdefault(topic, set()).add(cohort)
