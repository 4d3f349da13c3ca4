"""A job of a trace, and the requests that ask for it."""

from msgspec import Struct
from msgspec.structs import replace

from billet import limits
from billet.errors import too_large
from billet.messages import Gang
from billet_scheduling.model.amounts import Amounts, needs_of
from billet_scheduling.model.workload import Constraints, PodSet, Request
from billet_scheduling.state.capacity import account_of
from billet_scheduling.state.pool import Pool


class Job(Struct, frozen=True, kw_only=True, gc=False):
    id: str
    submitted_at: int
    run_us: int
    """How long it really runs."""
    expected_us: int | None
    """The `duration` that Billet is told."""
    size: Amounts
    queue: str = "default"
    priority: int = 0
    preemptible: bool = False
    members: tuple[Request, ...] = ()
    """If it was a workload or a gang of a real pool, how it was asked for. It is then not split."""


class Splitter:
    """Splits a job that no one machine could hold into whole machines, and one piece for the rest.

    A machine is a target, or a node if the target has nodes. The pieces are then a gang, or pods.
    """

    def __init__(self, pool: Pool) -> None:
        self._machines: list[tuple[Amounts, bool]] = []
        """The room of each kind of machine, and whether it is a node."""
        self._unchecked: set[str] = set()
        self._known: dict[tuple[tuple[str, int], ...], tuple[list[Amounts], bool]] = {}
        for target in (t for t in pool.targets.values() if not t.removed):
            account = account_of(pool, target)
            self._unchecked |= account.unchecked
            basis = pool.policy.widest_basis
            nodes = [(g.capacity, True) for g in target.report.node_groups if g.has_nodes]
            for machine in nodes or [(account.limits[basis] | account.largest[basis], False)]:
                if machine not in self._machines:
                    self._machines.append(machine)

    def requests(self, job: Job, name: str) -> list[Request]:
        """Each one's ID is `name`, a dot and a number. Raises `Rejected` for too many pieces."""
        members = job.members or self._split(job)
        together_by = members[0].gang.together_by if members[0].gang else None
        gang = Gang(name=name, size=len(members), together_by=together_by)
        return [
            replace(
                member,
                id=f"{name}.{number}",
                queue=job.queue,
                priority=job.priority,
                preemptible=job.preemptible,
                movable=member.movable or (job.preemptible and not member.preemptible),
                gang=gang if len(members) > 1 else None,
                duration_us=job.expected_us,
            )
            for number, member in enumerate(members)
        ]

    def _split(self, job: Job) -> tuple[Request, ...]:
        pieces, are_pods = self._pieces(job.size)
        if are_pods:
            asked = Constraints(pods=_as_pods(pieces))
            return (Request(id=job.id, resources=job.size, constraints=asked),)
        return tuple(Request(id=job.id, resources=piece) for piece in pieces)

    def _pieces(self, size: Amounts) -> tuple[list[Amounts], bool]:
        """The pieces on the kind of machine that takes the fewest, and whether that is a node."""
        key = tuple(needs_of(size).items())
        if key not in self._known:
            needs = {r: need for r, need in key if r not in self._unchecked}
            ways = [
                (max(need / room[r] for r, need in needs.items()), room, is_node)
                for room, is_node in self._machines
                if needs and all(room.get(r, 0) > 0 for r in needs)
            ]
            machines, room, is_node = min(ways, key=lambda way: way[0], default=(0, {}, False))
            if machines > (limit := limits.PODS if is_node else limits.GANG_SIZE):
                raise too_large(f"it needs over {limit:,} of the largest machines")
            pieces = _whole_machines(size, needs, room) if machines > 1 else [size]
            self._known[key] = pieces, is_node
        return self._known[key]


def _whole_machines(size: Amounts, needs: Amounts, room: Amounts) -> list[Amounts]:
    """The scarcest resource fills whole machines, and the others are shared out in proportion."""
    scarcest = max(needs, key=lambda resource: needs[resource] / room[resource])
    count, rest = divmod(needs[scarcest], room[scarcest])
    whole = {r: amount * room[scarcest] // needs[scarcest] for r, amount in size.items()}
    last = {r: amount - count * whole[r] for r, amount in size.items()}
    return [whole] * count + ([last] if rest else [])


def _as_pods(pieces: list[Amounts]) -> tuple[PodSet, ...]:
    shapes = [tuple(needs_of(piece).items()) for piece in pieces]
    return tuple(PodSet(count=shapes.count(needs), needs=needs) for needs in dict.fromkeys(shapes))
