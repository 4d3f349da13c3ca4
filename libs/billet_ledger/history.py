"""Reads stays, a page at a time. It takes no lock, so it holds up no writer."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.json import Decoder
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Select,
    Text,
    any_,
    case,
    cast,
    false,
    func,
    literal,
    literal_column,
    select,
    true,
    tuple_,
)
from sqlalchemy.dialects.postgresql import ARRAY

from billet_ledger import sql
from billet_ledger.database import NOW, Database, Session, storable
from billet_ledger.tables import IS_EVICTED, IS_INTERRUPTED, pools, stays, workloads
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.resource_models import Models
from billet_scheduling.model.stay import CONTINUED, Cause, Ending, Stay
from billet_scheduling.model.time import NEVER
from billet_scheduling.model.workload import Request
from billet_scheduling.views.periods import Period
from billet_scheduling.views.usage import BY_METADATA, Page, models_named

Position = Sequence[int]
"""Where a stay stands in the order of their ends: its `ended_at`, `began_at` and number."""

_SUMMED_AT_A_TIME = 10_000
_POSITION = (stays.c.ended_at, stays.c.began_at, stays.c.stay)

_decode_size = Decoder(Amounts).decode
_decode_models = Decoder(Models).decode
_decode_request = Decoder(Request).decode
_decode_ending = Decoder(Ending).decode


class Selection(Struct, frozen=True):
    pool: str
    queues: Sequence[str] | None = None
    """None for all of them."""

    def of(self, *columns: Any) -> Select[Any]:
        chosen = select(*columns).where(stays.c.pool == self.pool)
        if self.queues is None:
            return chosen
        names = storable(self.queues)
        return chosen.where(stays.c.queue == any_(literal(names, ARRAY(Text))))

    def during(self, period: Period, *columns: Any) -> Select[Any]:
        """Those with some time in the period, and those of no length that began in it."""
        since, until = period
        chosen = self.of(*columns).where(stays.c.ended_at >= since, stays.c.began_at < until)
        return chosen.where((stays.c.ended_at > since) | (stays.c.began_at == since))


async def read_times(session: "Session | Database", pool: str) -> tuple[int, int]:
    """Now, and when an upgrade began to record the pool's stays, or 0 if they always were."""
    since = select(pools.c.history_since).where(pools.c.pool == pool).scalar_subquery()
    [(now, history_since)] = await sql.fetch(session, select(literal_column(NOW), since))
    return now, history_since or 0


async def is_known(database: Database, pool: str, key: str) -> bool:
    """Whether the pool has this workload, or any stay of it."""
    has = (
        select(t).where(t.c.pool == pool, t.c.workload == key).exists() for t in (workloads, stays)
    )
    return any((await sql.fetch(database, select(*has)))[0])


async def has_any(session: Session, selection: Selection) -> bool:
    """No index has the queue, so this may read all of the pool's stays."""
    return bool(await sql.fetch(session, selection.of(true()).limit(1)))


async def stays_of(
    database: Database, selection: Selection, key: str, *, before: int | None, limit: int
) -> list[Stay]:
    """The latest stays of one ID with numbers below `before`, the newest first."""
    own = selection.of(stays).where(stays.c.workload == key)
    if before is not None:
        own = own.where(stays.c.stay < before)
    rows = await sql.fetch(database, own.order_by(stays.c.stay.desc()).limit(limit))
    return list(map(_stay_in, rows))


async def stays_during(
    database: Database,
    selection: Selection,
    period: Period,
    *,
    interrupted: bool,
    before: Position | None,
    limit: int,
) -> list[Stay]:
    """The stays that reach into a period: the open ones, and then the latest to end.

    In this order a stay that ends between two pages may come twice, but is never missed.
    """
    chosen = selection.during(period, stays)
    if interrupted:
        chosen = chosen.where(IS_INTERRUPTED, stays.c.ended_at <= period.until)
    return list(map(_stay_in, await sql.fetch(database, _page_of(chosen, before, limit))))


async def usage_pages(
    session: Session, selection: Selection, period: Period, by: str, *, with_losses: bool = True
) -> AsyncIterator[Page]:
    """What `UsageSums` needs of a period's stays. The session must keep one snapshot for it."""
    is_evicted = func.coalesce(stays.c.ended_by == Cause.EVICTED, false())
    is_lost = _is_lost() if with_losses else false()
    columns = (_group_by(by), cast(stays.c.size, Text), stays.c.began_at, stays.c.ended_at)
    waited = func.coalesce(stays.c.waited, -1)
    chosen = selection.during(period, *columns, waited, is_evicted, is_lost, stays.c.stay)
    before = None
    while rows := await sql.fetch(session, _page_of(chosen, before, _SUMMED_AT_A_TIME)):
        *values, numbers = zip(*rows, strict=True)
        page = Page(*values)
        yield page._replace(group=_named(page.group)) if by == "model" else page
        before = (page.ended_at[-1], page.began_at[-1], numbers[-1])


def position_of(stay: Stay) -> Position:
    return stay.ended_at or NEVER, stay.began_at, stay.number


def _is_lost() -> ColumnElement[Any]:
    """Whether a stay's attempt ended in an eviction. It takes one look in an index at most."""
    last = stays.alias("last")
    # For an EXISTS, Postgres may read every eviction of the pool again for each page.
    eviction = (
        select(true())
        .where(last.c.pool == stays.c.pool, last.c.workload == stays.c.workload)
        .where(last.c.attempt == stays.c.attempt, IS_EVICTED)
        .limit(1)
        .scalar_subquery()
    )
    may_go_on = stays.c.ended_by.in_((*CONTINUED, Cause.LOST))
    is_lost = case((may_go_on, eviction), else_=stays.c.ended_by == Cause.EVICTED)
    return func.coalesce(is_lost, false())


def _group_by(by: str) -> ColumnElement[Any]:
    if by.startswith(BY_METADATA):
        key = literal(by.removeprefix(BY_METADATA), Text)
        return func.json_extract_path_text(stays.c.request, "metadata", key)
    if by == "workload":
        return func.json_extract_path_text(stays.c.request, "id")
    return cast(stays.c.models, Text) if by == "model" else stays.c[by]


def _named(models: Sequence[str | None]) -> list[str | None]:
    names = {text: text and models_named(_decode_models(text)) for text in set(models)}
    return [names[text] for text in models]


def _page_of(chosen: Select[Any], before: Position | None, limit: int) -> Select[Any]:
    if before:
        bound = tuple_(*(literal(part, BigInteger) for part in before))
        chosen = chosen.where(tuple_(*_POSITION) < bound)
    return chosen.order_by(*(column.desc() for column in _POSITION)).limit(limit)


def _stay_in(row: Any) -> Stay:
    return Stay(
        key=row["workload"],
        arrival=row["arrival"],
        attempt=row["attempt"],
        request=_decode_request(row["request"]),
        target=row["target"],
        size=_decode_size(row["size"]),
        models=_decode_models(row["models"] or "{}"),
        began_at=row["began_at"],
        began_by=Cause(row["began_by"]),
        waited_us=row["waited"],
        ready_at=row["ready_at"],
        ended_at=row["ended_at"] if row["ending"] else None,
        ending=_decode_ending(row["ending"]) if row["ending"] else None,
        number=row["stay"],
    )
