"""Checks and repairs the stored reservations, by the rule that makes them: `store_workload`."""

from dataclasses import dataclass
from typing import Self

from msgspec import json, structs
from sqlalchemy import select

from billet.errors import quoted
from billet_ledger import sql
from billet_ledger.database import Database
from billet_ledger.records import load_rows, read_head
from billet_ledger.tables import reservations, targets, workloads
from billet_ledger.transaction import locked
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.holds import reserved_by
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload

_REPAIRS_AT_ONCE = 500


@dataclass(frozen=True)
class ReservationAudit:
    """A pool's targets and unarchived workloads, beside its rows of reservations."""

    pool: Pool
    rows: dict[str, dict[str, Amounts]]
    """For each workload key, the size that is reserved on each target."""

    @classmethod
    async def read(cls, database: Database, name: str) -> Self:
        """Read one consistent snapshot, without the pool's lock."""
        audit = cls(pool := Pool(name), {})
        stored = select(reservations).where(reservations.c.pool == name)
        async with database.session() as session:
            await session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            head = await read_head(session, name)
            records = await sql.read(session, name, targets)
            records += await sql.read(session, name, workloads, ~workloads.c.archived)
            rows = await sql.fetch(session, stored)
            await session.execute("COMMIT")
        head.apply_to(pool)
        load_rows(pool, records)
        for row in rows:
            audit.rows.setdefault(row["workload"], {})[row["target"]] = json.decode(row["size"])
        return audit

    def faults(self) -> dict[str, str]:
        """What is wrong, for each workload key that has anything wrong."""
        pool, found = self.pool, {}
        for key, stored in list(pool.workloads.items()):
            correct, rows = store_workload(pool, stored), self.rows.get(key, {})
            expected = reserved_by(correct)
            # A resize's growth has a row, but `reserved` names only where the whole workload has.
            should, does = set(correct.reserved), set(stored.reserved)
            if missing := (expected.keys() - rows.keys()) | (should - does):
                found[key] = f"{quoted(stored.id)} lacks its reservation on {min(missing)}"
            elif strays := (rows.keys() - expected.keys()) | (does - should):
                found[key] = f"{quoted(stored.id)} should have no reservation on {min(strays)}"
            elif rows != expected:
                found[key] = f"{quoted(stored.id)} has a reservation of the wrong size"
        for key in sorted(self.rows.keys() - pool.workloads.keys()):
            target = min(self.rows[key])
            found[key] = f"{quoted(key)} is unknown or released, but has a reservation on {target}"
        return found


async def repair(database: Database, name: str, keys: list[str]) -> None:
    """Give these workloads the reservations that the rule gives them, under the pool's lock."""
    for start in range(0, len(keys), _REPAIRS_AT_ONCE):
        some = keys[start : start + _REPAIRS_AT_ONCE]
        is_faulty = workloads.c.workload.in_(some)
        async with locked(database, name) as transaction:
            session, pool = transaction.session, transaction.empty_slice()
            load_rows(pool, await sql.read(session, name, targets))
            load_rows(pool, await sql.read(session, name, workloads, is_faulty))
            # Delete their rows, and let the pool know. The commit then inserts the correct ones.
            own = (reservations.c.pool == name) & reservations.c.workload.in_(some)
            await sql.fetch(session, reservations.delete().where(own))
            for key, workload in list(pool.workloads.items()):
                pool.load_workload(key, structs.replace(workload, reserved=(), resize=None))
                store_workload(pool, workload)
            await transaction.commit(pool, [], next_round_at=pool.now)
