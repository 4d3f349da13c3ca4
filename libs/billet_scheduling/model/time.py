"""Times and durations. Both are whole microseconds, and times count from the Unix epoch."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE = 60 * SECOND
NEVER = 2**62
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_datetime(time_us: int) -> datetime:
    return EPOCH + timedelta(microseconds=time_us)


def to_microseconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1)


@dataclass(slots=True)
class Alarm:
    """Remembers the earliest of the times that it is set to."""

    at: int = NEVER

    def set(self, at: int) -> None:
        self.at = min(self.at, at)
