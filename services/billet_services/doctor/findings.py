"""The result of a check."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    check: str
    verdict: Literal["ok", "warning", "failed"]
    message: str
    """What was found, and after a semicolon, what to do about it."""


def ok(check: str, found: str) -> Finding:
    return Finding(check, "ok", found)


def warning(check: str, found: str, fix: str) -> Finding:
    return Finding(check, "warning", f"{found}; {fix}")


def failed(check: str, found: object, fix: str | None = None) -> Finding:
    """Leave out `fix` for one of Billet's own errors, whose message already has it."""
    return Finding(check, "failed", f"{found}; {fix}" if fix else str(found))
