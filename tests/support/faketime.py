"""Clocks that can be set while their processes run, through libfaketime.

While the clock is behind the machine's, libfaketime can make a busy session's
`idle_in_transaction_session_timeout` fire early. So keep long transactions out of that time.
"""

import sys
from pathlib import Path

from tests.support.servers import Postgres
from tests.support.tools import missing
from tests.support.wire import timestamp

HOUR_S = 3600
YEAR_S = 365 * 24 * HOUR_S
LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)

_WITH_ANOTHER_SLEEP = """
import select, time
time.sleep = lambda seconds: select.select([], [], [], seconds)
from billet_services.cli import main
main(prog_name="billet")
"""
BILLET_WITH_CLOCK = (sys.executable, "-P", "-c", _WITH_ANOTHER_SLEEP)
"""Under libfaketime 0.9.10, Python's own `time.sleep` fails with EINVAL."""


class Clock:
    """The clock of each process that has its `env`."""

    def __init__(self, file: Path, *, is_for_python=False):
        self._file = file
        self.env = {
            "LD_PRELOAD": str(LIBRARY),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        if is_for_python:
            # It has threads, and asks for the time too often to read the file each time.
            self.env |= {
                "LD_PRELOAD": str(LIBRARY.with_name("libfaketimeMT.so.1")),
                "FAKETIME_CACHE_DURATION": "1",
                "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            }
        else:
            self.env["FAKETIME_NO_CACHE"] = "1"
        self.set(0)

    def set(self, ahead_s: int):
        """Put it this far ahead of the machine's clock: at once, or for Python within 2 s."""
        self.ahead_s = ahead_s
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{ahead_s:+d}\n")
        draft.chmod(0o644)
        draft.rename(self._file)


class PostgresWithClock(Postgres):
    def __init__(self, folder: Path, **options):
        if LIBRARY is None:
            missing("libfaketime is not installed")
        super().__init__(folder, **options)
        self.clock = Clock(self.socket_dir / "clock")  # The server's user can read this folder.

    def set_clock(self, ahead_s: int):
        self.clock.set(ahead_s)

    def timestamp(self) -> str:
        """The time by its clock."""
        return timestamp(-self.clock.ahead_s)

    def _spawn(self, command, *, env, **options):
        if Path(command[0]).name == "postgres":
            env = env | self.clock.env
        super()._spawn(command, env=env, **options)
