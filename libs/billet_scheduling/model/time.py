"""Times and durations. Both are whole microseconds, and times count from the Unix epoch."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE = 60 * SECOND
NEVER = 2**62
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS_US = {"d": 24 * 60 * MINUTE, "h": 60 * MINUTE, "m": MINUTE, "s": SECOND}


def to_datetime(time_us: int) -> datetime:
    return EPOCH + timedelta(microseconds=time_us)


def to_optional_datetime(time_us: int | None) -> datetime | None:
    return None if time_us is None else to_datetime(time_us)


def to_microseconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1)


def duration_in_words(duration_us: int | None) -> str | None:
    """`1h30m`, `0s` or `0.25ms`."""
    if duration_us is None:
        return None
    text, rest_us = "", duration_us
    for unit, length_us in _UNITS_US.items():
        count, rest_us = divmod(rest_us, length_us)
        text += f"{count}{unit}" if count else ""
    return f"{text}{rest_us / 1000:g}ms" if rest_us else text or "0s"


@dataclass(slots=True)
class Alarm:
    """Remembers the earliest of the times that it is set to."""

    at: int = NEVER

    def set(self, at: int) -> None:
        self.at = min(self.at, at)
