"""Which workloads must move together, and what besides room may keep them from moving."""

from collections.abc import Iterable
from enum import StrEnum, auto

from msgspec import Struct

from billet.errors import quoted
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.resource_models import accepts_all
from billet_scheduling.model.time import SECOND
from billet_scheduling.model.workload import Workload
from billet_scheduling.state.min_runtime import safe_until
from billet_scheduling.state.pool import Pool

PAUSED_WORDS = "the pool is paused; run `billet resume` to move anything"


class MoveTerms(Struct, frozen=True, kw_only=True):
    to: str | None = None
    not_to: tuple[str, ...] = ()
    is_requested: bool = False
    """Somebody asked for it, so it does not matter whether the workloads are movable or young."""
    may_use_reserve: bool = False
    may_take_gang: bool = True
    """If the workload cannot stay in its gang's domain, the whole gang may go to another."""
    cooldown_us: int = 0


class Cause(StrEnum):
    """As in `queries.Staying`."""

    TURN = auto()
    NOT_MOVABLE = auto()
    PAUSED = auto()
    STALE = auto()
    NO_ROOM = auto()
    PROTECTED = auto()


class Obstacle(Struct, frozen=True):
    cause: Cause
    words: str


def with_its_bundle(index: PoolIndex, workload: Workload) -> list[Workload]:
    """The workload, and then the others of its bundle that are on its target."""
    homes = index.holders.bundles.get(workload.request.constraints.bundle or "", {})
    keys = (key for key, home in homes.items() if home == workload.home and key != workload.key)
    return [workload, *(index.pool.workloads[key] for key in sorted(keys))]


def rest_of_gang(index: PoolIndex, movers: list[Workload]) -> list[list[Workload]]:
    """The other members of the first one's gang, if it has `together_by`, each with its bundle."""
    gang, seen, units = movers[0].request.gang, {mover.key for mover in movers}, []
    for key in sorted(index.gangs.members[gang.name].holding) if gang and gang.together_by else ():
        if key not in seen and (member := index.pool.workloads[key]).is_staying:
            units.append(with_its_bundle(index, member))
            seen.update(mover.key for mover in units[-1])
    return units


def with_their_gang(index: PoolIndex, movers: list[Workload]) -> list[Workload]:
    """These workloads, and then all that would have to follow them to another domain."""
    return [*movers, *(mover for unit in rest_of_gang(index, movers) for mover in unit)]


def keeps_its_models(pool: Pool, workload: Workload) -> bool:
    return accepts_all(workload.request.constraints, workload.hardware.models, pool.policy.models)


def may_move_at(pool: Pool, workload: Workload, terms: MoveTerms) -> int:
    if terms.is_requested or workload.placement is None:
        return 0
    cooldown_ends_at = workload.moved_at + terms.cooldown_us if workload.moved_at else 0
    return max(safe_until(pool, workload), cooldown_ends_at)


def first_obstacle(pool: Pool, movers: Iterable[Workload], terms: MoveTerms) -> Obstacle | None:
    """What holds back one of these workloads, and with it all of them."""
    for at, mover in enumerate(movers):
        if found := _obstacle(pool, mover, terms):
            whose = f"it must move with {quoted(mover.id)}, and as for that: " if at else ""
            return Obstacle(found.cause, whose + found.words)
    return None


def _obstacle(pool: Pool, workload: Workload, terms: MoveTerms) -> Obstacle | None:
    if workload.phase not in ("placed", "running"):
        return Obstacle(Cause.TURN, f"it is {workload.phase}, and can move only once it runs")
    if not (workload.request.movable or terms.is_requested):
        advice = "move it with `billet move`, or request it again as movable"
        return Obstacle(Cause.NOT_MOVABLE, f"it is not movable; {advice}")
    if not pool.is_fresh(pool.targets[workload.target or ""]):
        return Obstacle(
            Cause.STALE,
            f"{workload.target} has no fresh report, so nothing is migrated from it; check its "
            f"agent, or if it is really down, run `billet failover {workload.target}`",
        )
    if not keeps_its_models(pool, workload):
        words = "a move keeps its model, which it does not accept; select that model, or stop it"
        return Obstacle(Cause.NO_ROOM, words)
    if (until := may_move_at(pool, workload, terms)) > pool.now:
        if until == workload.spared_until:
            cause = "it refused to stop"
        elif until == safe_until(pool, workload):
            cause = "it is younger than the pool's min_runtime"
        else:
            cause = "it moved within the cooldown"
        seconds = -(-(until - pool.now) // SECOND)
        return Obstacle(Cause.PROTECTED, f"{cause}; wait {seconds} s for it to be moved")
    return None
