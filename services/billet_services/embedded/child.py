"""A child process that does not outlive its parent, and never runs twice on one folder."""

import abc
import contextlib
import ctypes
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from billet_services.embedded.errors import StartError, last_lines

START_TIMEOUT_S = 120.0
STOP_TIMEOUT_S = 15.0
LOG_LIMIT_BYTES = 16 * 2**20
_POLL_S = 0.05
_PR_SET_PDEATHSIG = 1

# Linux sends the parent-death signal when the *thread* that forked ends, so all children come
# from one thread that lasts as long as the process.
_spawner = ThreadPoolExecutor(1, thread_name_prefix="spawner")
_libc = ctypes.CDLL(None) if sys.platform == "linux" else None


class Child(abc.ABC):
    """One program, with its log in `folder/logs` and its process ID in `folder/run`.

    The program inherits a lock on its ID file. The lock is held exactly while it or one of its
    own children lives, so an unrelated process that reuses the ID is never taken for it.
    """

    stop_signal = signal.SIGTERM

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.log_file = folder / "logs" / f"{name}.log"
        self._id_file = folder / "run" / f"{name}.pid"
        self._process: subprocess.Popen[bytes] | None = None

    @abc.abstractmethod
    def launch(self) -> None:
        """Start the program, and return at once."""

    @abc.abstractmethod
    def is_ready(self) -> bool:
        """Whether the running program is ready for work."""

    def serves(self) -> bool:
        """Whether the running program still works. One that does not for long is restarted."""
        return self.is_ready()

    def start(self) -> None:
        """Start the program, and return once it is ready."""
        self.launch()
        self.wait_ready()

    @property
    def pid(self) -> int:
        assert self._process, f"{self.name} was never started"
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def wait_ready(self) -> None:
        wait_for(lambda: not self.running or self.is_ready(), START_TIMEOUT_S)
        if not self.running:
            raise self.failure(f"ended ({self.exit_reason()}) before it was ready")
        if not self.is_ready():
            raise self.failure(f"was not ready within {START_TIMEOUT_S:.0f} s")

    def wait_ended(self, timeout_s: float) -> int | None:
        """Its exit status, or None if it still runs after `timeout_s`."""
        wait_for(lambda: not self.running, timeout_s)
        return self._process.returncode if self._process else None

    def exit_reason(self) -> str:
        status = self.wait_ended(0) or 0
        return f"signal {-status}" if status < 0 else f"exit status {status}"

    def failure(self, what: str) -> StartError:
        return StartError(f"{self.name} {what}. From {self.log_file}:\n{last_lines(self.log())}")

    def send_signal(self, number: int) -> None:
        if self._process:
            self._process.send_signal(number)

    def stop(self) -> None:
        stop_all([self])

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def log(self) -> str:
        return self.log_file.read_text(errors="replace") if self.log_file.exists() else ""

    def rotate_log(self) -> None:
        """Keep the log bounded. The program appends, so it carries on in the emptied file."""
        with contextlib.suppress(OSError):
            if self.log_file.stat().st_size > LOG_LIMIT_BYTES:
                shutil.copyfile(self.log_file, self.log_file.with_suffix(".log.1"))
                os.truncate(self.log_file, 0)

    def stop_leftover(self) -> int | None:
        """Stop the process that an earlier run left behind, and return its ID."""
        self._id_file.parent.mkdir(parents=True, exist_ok=True)
        with self._id_file.open("a+") as file:
            file.seek(0)
            pid = int(text) if (text := file.read()).isdecimal() else None
            for number in (self.stop_signal, signal.SIGKILL):
                if pid and not try_lock(file):
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(pid, number)
                if wait_for(lambda: try_lock(file), STOP_TIMEOUT_S):
                    return pid
        raise StartError(f"an earlier {self.name} (process {pid}) does not end; stop it first")

    def _spawn(
        self,
        command: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        pass_fds: Sequence[int] = (),
        stdin: IO[bytes] | int = subprocess.DEVNULL,
        **options: Any,
    ) -> None:
        assert not self.running, f"{self.name} is already running"
        self.stop_leftover()
        self.log_file.parent.mkdir(exist_ok=True)
        with self._id_file.open("w") as id_file, self.log_file.open("ab") as log:
            fcntl.flock(id_file, fcntl.LOCK_EX)

            def prepare() -> None:
                os.write(id_file.fileno(), b"%d" % os.getpid())
                if _libc:
                    _libc.prctl(_PR_SET_PDEATHSIG, int(self.stop_signal))

            def spawn() -> None:
                self._process = subprocess.Popen(
                    command,
                    env=env,
                    stdin=stdin,
                    stdout=log,
                    stderr=log,
                    pass_fds=[id_file.fileno(), *pass_fds],
                    # Ctrl-C then reaches only the parent, which stops its children in order.
                    start_new_session=True,
                    preexec_fn=prepare,
                    **options,
                )

            try:
                _spawner.submit(spawn).result()
            except OSError as error:
                raise StartError(f"cannot run {command[0]}: {error.strerror}") from None
            except subprocess.SubprocessError:  # This is all that Popen reports of `prepare`.
                raise StartError(f"cannot write {self._id_file}") from None


def stop_all(children: Sequence[Child]) -> None:
    """Stop them all at once, and kill any that takes too long."""
    for child in children:
        child.send_signal(child.stop_signal)
        child.send_signal(signal.SIGCONT)
    wait_for(lambda: not any(child.running for child in children), STOP_TIMEOUT_S)
    for child in children:
        child.kill()


def process_exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, PermissionError):  # Another user's process is not one of ours.
        return False
    return True


def try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def wait_for(condition: Callable[[], bool], timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while not (is_met := condition()) and time.monotonic() < deadline:
        time.sleep(_POLL_S)
    return is_met
