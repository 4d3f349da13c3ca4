"""Runs every check in order. If one server is down, the other is still checked."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from billet import connection
from billet.errors import BilletError
from billet_ledger import database
from billet_runtime import settings
from billet_services.doctor import bus, ledger
from billet_services.doctor.clocks import judge_clock
from billet_services.doctor.findings import Finding, failed, ok
from billet_services.embedded import disk

_NAME = "billet-doctor"


async def run_checks(
    database_url: str | None, nats_url: str | None, *, repair: bool, data_dir: Path | None = None
) -> AsyncIterator[Finding]:
    """A URL that is None comes from the environment. `data_dir` is the folder of a `billet up`."""
    if data_dir:
        full = disk.full_disk(data_dir)
        yield failed("disk", full, disk.FIX) if full else ok("disk", f"{data_dir} has room")
    offsets_s: dict[str, float] = {}
    for check, findings in (
        ("postgres", _check_postgres(database_url, offsets_s, repair=repair)),
        ("nats", _check_nats(nats_url, offsets_s)),
    ):
        try:
            async for finding in findings:
                yield finding
        except BilletError as error:
            yield failed(check, error)
    if (postgres_s := offsets_s.get("postgres")) is not None:
        yield judge_clock("this machine", -postgres_s)
        if "nats" in offsets_s:
            yield judge_clock("NATS", offsets_s["nats"] - postgres_s)


async def _check_postgres(
    url: str | None, offsets_s: dict[str, float], *, repair: bool
) -> AsyncIterator[Finding]:
    url = url or settings.database_url()
    session = await database.connect(url, _NAME)
    try:
        with database.as_outage():
            yield await ledger.check_server(session)
            offsets_s["postgres"] = await ledger.clock_offset_s(session)
            yield (migrations := await ledger.check_migrations(session))
            if migrations.verdict != "ok":
                return
            yield await ledger.check_services(session)
    finally:
        session.terminate()
    async with database.Database(url, name=_NAME) as pools:
        yield await ledger.check_outbox(pools)
        async for finding in ledger.check_pools(pools, repair=repair):
            yield finding


async def _check_nats(url: str | None, offsets_s: dict[str, float]) -> AsyncIterator[Finding]:
    server = await connection.connect(url, name=_NAME)
    try:
        try:
            offsets_s["nats"] = await bus.clock_offset_s(server)
        except BilletError as error:
            # Reading the clock is the only check that makes NATS write. The checks below find any
            # other cause, and explain it better.
            if "error creating store" in str(error):
                found = "nats-server cannot write to its disk, which is probably full"
                yield failed("disk", found, f"{disk.FIX}, or read its log")
        async for finding in bus.check_bus(server):
            yield finding
    finally:
        with contextlib.suppress(OSError):
            await server.close()
