"""Capacity reporting: stores each target's report, and drops the reservations that it shows."""

from billet_runtime.process import Process
from billet_runtime.writer import Writer
from billet_services.capacity_reporting.reader import ReportReader


async def serve(process: Process) -> None:
    async with Writer.running(process) as writer:
        await ReportReader(writer).run()
