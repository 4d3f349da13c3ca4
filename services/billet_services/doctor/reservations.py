"""The stored reservations against the rule that makes them, `store_workload`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import msgspec

from billet.errors import quoted
from billet_ledger.database import Database, Session
from billet_ledger.records import load_rows, read_head
from billet_ledger.transaction import locked
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload

TARGETS = "SELECT 'target', target, document FROM targets WHERE pool = $1"
_WORKLOADS = "SELECT 'workload', workload, document FROM workloads WHERE pool = $1"
_RESERVATIONS = "SELECT workload, target, size FROM reservations WHERE pool = $1"
_OF_SOME = " AND workload = ANY ($2)"
_RESERVE = "INSERT INTO reservations (pool, workload, target, size) VALUES ($1, $2, $3, $4)"
_REPAIRS_AT_ONCE = 500


@dataclass(frozen=True)
class Books:
    """A pool's targets and workloads, beside its rows of reservations."""

    pool: Pool
    rows: dict[str, dict[str, Amounts]]
    """For each workload key, the size that is reserved on each target."""

    @classmethod
    async def read(cls, session: Session, name: str) -> Self:
        """As of one moment, and without the pool's lock."""
        await session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        head = await read_head(session, name)
        records = await session.fetch(f"{TARGETS} UNION ALL {_WORKLOADS}", name)
        reservations = await session.fetch(_RESERVATIONS, name)
        await session.execute("COMMIT")
        head.bring(pool := Pool(name))
        load_rows(pool, map(tuple, records))
        return cls(pool, _by_workload(reservations))

    def faults(self) -> dict[str, str]:
        """What is wrong, for each workload key that has anything wrong."""
        pool, found = self.pool, {}
        for key, stored in list(pool.workloads.items()):
            right, rows = store_workload(pool, stored), self.rows.get(key, {})
            due = dict.fromkeys(right.reserved, right.size)
            if missing := set(due) - (rows.keys() & set(stored.reserved)):
                found[key] = f"{quoted(stored.id)} lacks its reservation on {min(missing)}"
            elif strays := {*rows, *stored.reserved} - set(due):
                found[key] = f"{quoted(stored.id)} should have no reservation on {min(strays)}"
            elif rows != due:
                found[key] = f"{quoted(stored.id)} has a reservation of the wrong size"
        for key in sorted(self.rows.keys() - pool.workloads.keys()):
            found[key] = f"{quoted(key)} is unknown, but has a reservation on {min(self.rows[key])}"
        return found


async def repair(database: Database, name: str, keys: list[str]) -> None:
    """Give these workloads the reservations that the rule gives them, under the pool's lock."""
    for start in range(0, len(keys), _REPAIRS_AT_ONCE):
        some = keys[start : start + _REPAIRS_AT_ONCE]
        async with locked(database, name) as transaction:
            session, pool = transaction.session, transaction.empty_slice()
            records = await session.fetch(f"{TARGETS} UNION ALL {_WORKLOADS}{_OF_SOME}", name, some)
            load_rows(pool, map(tuple, records))
            # First make the rows say what the records do. The commit then moves both together.
            await session.execute(f"DELETE FROM reservations WHERE pool = $1{_OF_SOME}", name, some)
            rows = [
                (name, key, target, msgspec.json.encode(workload.size).decode())
                for key, workload in pool.workloads.items()
                for target in workload.reserved
            ]
            await session.executemany(_RESERVE, rows)
            for workload in list(pool.workloads.values()):
                store_workload(pool, workload)
            await transaction.commit(pool, [], next_round_at=pool.now)


def _by_workload(reservations: Iterable[tuple[str, str, str]]) -> dict[str, dict[str, Amounts]]:
    rows: dict[str, dict[str, Amounts]] = {}
    for key, target, size in reservations:
        rows.setdefault(key, {})[target] = msgspec.json.decode(size)
    return rows
