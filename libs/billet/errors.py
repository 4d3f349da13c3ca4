"""What the `billet` package raises."""


class BilletError(Exception):
    """The base of every error that Billet raises. Its text names the cause and the fix."""


class Rejected(BilletError):
    """A message was refused, and nothing changed. `reason` is one of the contract's codes."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


class Unavailable(BilletError):
    """No server could be reached, or none answered in time. A message may yet be applied."""


class Forbidden(BilletError):
    """NATS refused the credentials, or does not let them use a subject."""


def invalid(message: str) -> Rejected:
    return Rejected("invalid", message)


def too_large(message: str) -> Rejected:
    return Rejected("too_large", message)


def forbidden(message: str) -> Rejected:
    return Rejected("forbidden", message)


def quoted(text: object, limit: int = 80) -> str:
    """A user's value as it may stand in a message: escaped, and cut short."""
    shown = repr(text)
    return shown if len(shown) <= limit else f"{shown[:limit]}…"
