"""The error for an embedded Billet that cannot start."""

from billet.errors import BilletError


class StartError(BilletError):
    """A server or a service could not be found or started. The text says why, and what to do."""


def last_lines(output: str, count: int = 8) -> str:
    """The end of a program's output, indented to stand under an error message."""
    return "\n".join(f"  {line}" for line in output.strip().splitlines()[-count:])
