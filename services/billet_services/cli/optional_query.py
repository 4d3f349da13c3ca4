"""Queries that only add to what a command says."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import billet

_LONGEST_WAIT_S = 2.0


@contextlib.asynccontextmanager
async def optional_query() -> AsyncIterator[None]:
    """Leave the block if the query service is slow or away. The command works without it."""
    with contextlib.suppress(billet.BilletError, TimeoutError):
        async with asyncio.timeout(_LONGEST_WAIT_S):
            yield
