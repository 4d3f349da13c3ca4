"""The ledger's two errors, and which of Postgres's errors count as an outage."""

import contextlib
from collections.abc import Iterator

import asyncpg

from billet.errors import BilletError, Unavailable

FAILURES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
"""All that asyncpg raises for a server or a connection that does not work."""

# SQLSTATE classes that a retry cannot cure: cardinality, bad data, constraints and limits.
_PERMANENT_ERRORS = ("21", "22", "23", "54")


class Outage(Unavailable):
    """The ledger cannot be used just now. The same work may succeed later."""


class Misconfigured(BilletError):
    """Postgres answers, or could, but an operator must change something first."""


@contextlib.contextmanager
def as_outage() -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        code = getattr(error, "sqlstate", None) or ""
        if code.startswith(_PERMANENT_ERRORS) or isinstance(error, ValueError):
            raise
        raise Outage(f"Postgres: {str(error) or type(error).__name__}") from error
