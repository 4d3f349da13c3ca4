"""Warnings of likely slips. They go to standard error, and never change an exit code."""

from collections.abc import Iterable

import billet
from billet import limits, queries
from billet_services.cli.optional_query import optional_query
from billet_services.cli.output.terminal import warn
from billet_services.wording.explanations import slip_in_words


def print_warnings(slips: list[queries.Slip]) -> None:
    for slip in slips:
        warn(f"warning: {slip_in_words(slip)}")
    if len(slips) >= limits.WARNINGS:
        warn(f"warning: these are the first {len(slips)}; put them right to see any others")


async def check_for_slips(
    client: billet.Client, workloads: Iterable[str], *, settings: bool = False
) -> None:
    async with optional_query():
        print_warnings(await client.warnings(workloads, settings=settings))
