"""Keeps the children running: restarts one that dies or stops serving, and tells of a full disk."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from billet_services.embedded import disk
from billet_services.embedded.child import START_TIMEOUT_S, Child
from billet_services.embedded.errors import StartError

WATCH_INTERVAL_S = 0.25
PROBE_INTERVAL_S = 2.0
NOT_SERVING_LIMIT_S = 60.0
LONGEST_PAUSE_S = 8.0
STEADY_AFTER_S = 30.0

Log = Callable[[str], None]


def keep_running(
    folder: Path, children: list[Child], log: Log, *, until: Callable[[], bool] = lambda: False
) -> None:
    """Start again whatever dies, or is alive but does not serve."""
    restarters = [_Restarter(child, log, time.monotonic()) for child in children]
    was_full = False
    while not until():
        time.sleep(WATCH_INTERVAL_S)
        full = disk.full_disk(folder)
        if full and not was_full:
            log(f"{full}; {disk.FIX}. Billet will then carry on by itself.")
        elif was_full and not full:
            log("the disk that was full has room again")
        was_full = bool(full)
        for restarter in restarters:
            restarter.check(is_disk_full=was_full)


@dataclass
class _Restarter:
    """Restarts one child: at once the first time, and ever more slowly while it keeps dying."""

    child: Child
    log: Log
    started_at: float
    pause_s: float = 0.0
    restart_at: float | None = None
    probe_at: float = 0.0
    has_been_ready: bool = True
    give_up_at: float | None = None
    """When it will be restarted, unless it serves again by then."""

    def check(self, *, is_disk_full: bool) -> None:
        child, now = self.child, time.monotonic()
        child.rotate_log()
        if child.running:
            if now >= self.probe_at and self._needs_restart(now, is_disk_full):
                self.log(f"{child.name} does not serve; starting it again. See {child.log_file}")
                child.stop()
                self._restart_later(now)
        elif self.restart_at is None:
            if now - self.started_at > STEADY_AFTER_S:
                self.pause_s = 0
            ended = f"{child.name} ended ({child.exit_reason()})"
            if is_disk_full:
                ended += " while the disk is full"
            self.log(f"{ended}; starting it again. See {child.log_file}")
            self._restart_later(now)
        elif now >= self.restart_at:
            self._restart(now)

    def _needs_restart(self, now: float, is_disk_full: bool) -> bool:
        serves = self.child.serves()
        self.has_been_ready = self.has_been_ready or serves or self.child.is_ready()
        self.probe_at = time.monotonic() + PROBE_INTERVAL_S
        if serves:
            self.give_up_at = None
            return False
        if not self.has_been_ready:
            return now - self.started_at > START_TIMEOUT_S and not is_disk_full
        if is_disk_full:
            self.give_up_at = now  # Restart it once there is room. Before that it would not help.
            return False
        if self.give_up_at is None:
            self.give_up_at = now + NOT_SERVING_LIMIT_S
        return now > self.give_up_at

    def _restart(self, now: float) -> None:
        try:
            self.child.launch()
        except (StartError, OSError) as error:
            self.log(f"{self.child.name} did not start, and will be tried again: {error}")
            self._restart_later(now)
        else:
            self.started_at, self.restart_at = now, None
            self.has_been_ready, self.give_up_at = False, None

    def _restart_later(self, now: float) -> None:
        self.restart_at = now + self.pause_s
        self.pause_s = min(2 * self.pause_s or 0.5, LONGEST_PAUSE_S)
