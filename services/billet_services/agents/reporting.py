"""The loop that every agent runs: collect, report, wait."""

import asyncio
import logging
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NoReturn, Protocol

import billet
from billet import CapacityReported
from billet_services.agents.shrinking import shrink, totals_only
from billet_services.agents.snapshot import Collected, CollectionFailed, Snapshot, past_the_limit

_WARNINGS_PER_ROUND = 20

_log = logging.getLogger(__name__)


class Collector(Protocol):
    targets: list[str]
    """The targets that it knows of, even while it cannot read them."""

    async def collect(self) -> Mapping[str, Collected]:
        """Read each target. Raises `CollectionFailed` if it can read none."""


class Reporter:
    def __init__(self, collector: Collector, labels: Mapping[str, str]) -> None:
        self._collector = collector
        self._labels = labels
        self._warned: set[str] = set()
        self.is_reporting = False
        """Whether Billet took every report of the last round, and one of them was current."""

    async def run(self, client: billet.Client, interval_s: float) -> NoReturn:
        """Report for ever. After an outage of either side, it carries on by itself."""
        while True:
            began = time.monotonic()
            was_reporting = self.is_reporting
            try:
                await self.report(client)
            except billet.BilletError as error:
                _log.error("a report was not delivered: %s", error)
            if self.is_reporting and not was_reporting:
                _log.info("reporting to the pool %s every %g s", client.pool, interval_s)
            # Even after a round that outlasts the interval, the fleet's API gets a pause.
            await asyncio.sleep(max(interval_s - (time.monotonic() - began), interval_s / 4))

    async def report(self, client: billet.Client) -> dict[str, CapacityReported]:
        """One round. Every report is tried; the first failure to deliver one is then raised."""
        reports = await self.collect()
        outcomes = await asyncio.gather(
            *(_deliver(client, target, report) for target, report in reports.items()),
            return_exceptions=True,
        )
        failures = [outcome for outcome in outcomes if outcome is not None]
        self.is_reporting = not failures and any(report.current for report in reports.values())
        if failures:
            raise failures[0]
        return reports

    async def collect(self) -> dict[str, CapacityReported]:
        """A report for each target. One that is incomplete is logged, and marked not current."""
        now = datetime.now(UTC)
        try:
            collected = await self._collector.collect()
        except Exception as error:
            # Whatever went wrong, Billet must stop relying on the last report.
            is_known = isinstance(error, CollectionFailed)
            cause = str(error) if is_known else f"{type(error).__name__}: {error}"
            _log.error("no report is current: %s", cause)
            return dict.fromkeys(self._collector.targets, CollectionFailed(cause).report(now))
        reports = {target: self._report_of(target, one, now) for target, one in collected.items()}
        self._warn(collected)
        return reports

    def _report_of(self, target: str, collected: Collected, at: datetime) -> CapacityReported:
        if isinstance(collected, Snapshot):
            report, warning = shrink(collected.report(at, self._labels))
            if (failure := past_the_limit(report)) is None:
                if warning:
                    collected.warnings.add(warning)
                return report
            collected = failure
        _log.error("the report of %s is not current: %s", target, collected)
        return collected.report(at)

    def _warn(self, collected: Mapping[str, Collected]) -> None:
        """Each warning is logged when it first appears, and not again in every round."""
        warnings = {
            f"{target}: {warning}"
            for target, snapshot in collected.items()
            if isinstance(snapshot, Snapshot)
            for warning in snapshot.warnings
        }
        new = sorted(warnings - self._warned)[:_WARNINGS_PER_ROUND]
        for warning in new:
            _log.warning("%s", warning)
        self._warned = (self._warned & warnings) | set(new)


async def _deliver(client: billet.Client, target: str, report: CapacityReported) -> None:
    try:
        await client.report(target, report)
    except billet.Rejected as rejection:
        if report.current and rejection.reason in ("invalid", "too_large"):
            if (totals := totals_only(report)) != report:
                await _deliver(client, target, totals)
                _log.warning("%s: only its totals were taken: %s", target, rejection)
                return
            # Otherwise Billet would go on placing by the previous report.
            failure = CollectionFailed(rejection.message)
            await client.report(target, failure.report(report.observed_at))
        raise billet.Rejected(rejection.reason, f"{target}: {rejection}") from None
