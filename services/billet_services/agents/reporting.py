"""The loop that every agent runs: look, report, wait."""

import asyncio
import logging
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NoReturn, Protocol

import billet
from billet import CapacityReported
from billet_services.agents.errors import CannotSee
from billet_services.agents.snapshot import CollectionFailed, Snapshot, past_the_limit

_WARNINGS_A_ROUND = 20

_log = logging.getLogger(__name__)


class Collector(Protocol):
    targets: list[str]
    """Those that it knows of, even while it cannot see them."""

    async def collect(self) -> Mapping[str, Snapshot | CollectionFailed]:
        """What it sees of each target. Raises `CannotSee` if that is nothing."""


class Reporter:
    def __init__(self, collector: Collector, labels: Mapping[str, str]) -> None:
        self._collector = collector
        self._labels = labels
        self._warned: set[str] = set()
        self.is_reporting = False
        """Whether Billet took every report of the last round, and one of them was current."""

    async def run(self, client: billet.Client, interval_s: float) -> NoReturn:
        """Report for ever. An outage of either side costs only the rounds that it lasts."""
        while True:
            began = time.monotonic()
            was_reporting = self.is_reporting
            try:
                await self.report(client)
            except billet.BilletError as error:
                _log.error("a report was not delivered: %s", error)
            if self.is_reporting and not was_reporting:
                _log.info("reporting to the pool %s every %g s", client.pool, interval_s)
            # A look that outlasts the interval still leaves the fleet's API a rest.
            await asyncio.sleep(max(interval_s - (time.monotonic() - began), interval_s / 4))

    async def report(self, client: billet.Client) -> dict[str, CapacityReported]:
        """One round. Every report is tried; the first failure to deliver one is then raised."""
        reports = await self.look()
        outcomes = await asyncio.gather(
            *(_deliver(client, target, report) for target, report in reports.items()),
            return_exceptions=True,
        )
        failures = [outcome for outcome in outcomes if outcome is not None]
        self.is_reporting = not failures and any(report.current for report in reports.values())
        if failures:
            raise failures[0]
        return reports

    async def look(self) -> dict[str, CapacityReported]:
        """A report for each target. One that was not seen whole is not current, and is logged."""
        observed_at = datetime.now(UTC)
        try:
            seen = await self._collector.collect()
        except Exception as error:
            # Whatever went wrong, the last report must not go on looking true.
            cause = error if isinstance(error, CannotSee) else f"{type(error).__name__}: {error}"
            _log.error("no report is current: %s", cause)
            blind = CollectionFailed(str(cause)).report(observed_at)
            return dict.fromkeys(self._collector.targets, blind)
        self._warn(seen)
        return {target: self._report_of(target, seen[target], observed_at) for target in seen}

    def _report_of(
        self, target: str, seen: Snapshot | CollectionFailed, at: datetime
    ) -> CapacityReported:
        if isinstance(seen, Snapshot):
            report = seen.report(at, self._labels)
            if (blind := past_the_limit(report)) is None:
                return report
            seen = blind
        _log.error("the report of %s is not current: %s", target, seen.cause)
        return seen.report(at)

    def _warn(self, seen: Mapping[str, Snapshot | CollectionFailed]) -> None:
        """Each warning is logged when it first holds, and not again in every round."""
        warnings = {
            f"{target}: {warning}"
            for target, snapshot in seen.items()
            if isinstance(snapshot, Snapshot)
            for warning in snapshot.warnings
        }
        new = sorted(warnings - self._warned)[:_WARNINGS_A_ROUND]
        for warning in new:
            _log.warning("%s", warning)
        self._warned = (self._warned & warnings) | set(new)


async def _deliver(client: billet.Client, target: str, report: CapacityReported) -> None:
    try:
        await client.report(target, report)
    except billet.Rejected as rejection:
        if report.current and rejection.reason in ("invalid", "too_large"):
            # Else Billet would go on placing by the report before this one.
            await client.report(
                target, CollectionFailed(rejection.message).report(report.observed_at)
            )
        raise billet.Rejected(rejection.reason, f"{target}: {rejection}") from None
