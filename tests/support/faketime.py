"""A Postgres whose clock can be set while it runs, through libfaketime.

While the clock is behind the machine's, libfaketime can make a busy session's
`idle_in_transaction_session_timeout` fire early. So keep long transactions out of that time.
"""

from pathlib import Path

from tests.support.servers import Postgres
from tests.support.tools import missing
from tests.support.wire import timestamp

HOUR_S = 3600
YEAR_S = 365 * 24 * HOUR_S


class PostgresWithClock(Postgres):
    def __init__(self, folder: Path):
        self._library = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)
        if self._library is None:
            missing("libfaketime is not installed")
        super().__init__(folder)
        self.set_clock(0)

    def set_clock(self, ahead_s: int):
        """Put it this far ahead of the machine's clock, at once."""
        self._ahead_s = ahead_s
        draft = self.socket_dir / "clock.new"  # The server's user can read this folder.
        draft.write_text(f"{ahead_s:+d}\n")
        draft.chmod(0o644)
        draft.rename(self.socket_dir / "clock")

    def timestamp(self) -> str:
        """The time by its clock."""
        return timestamp(-self._ahead_s)

    def _spawn(self, command, *, env, **options):
        if Path(command[0]).name == "postgres":
            env = env | {
                "LD_PRELOAD": str(self._library),
                "FAKETIME_TIMESTAMP_FILE": str(self.socket_dir / "clock"),
                "FAKETIME_NO_CACHE": "1",
                "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            }
        super()._spawn(command, env=env, **options)
