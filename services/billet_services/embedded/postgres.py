"""A Postgres that listens only on a private socket."""

import contextlib
import os
import pwd
import shutil
import signal
import socket
import struct
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote

from billet_services.embedded.binaries import find_postgres
from billet_services.embedded.child import START_TIMEOUT_S, Child
from billet_services.embedded.errors import StartError
from billet_services.embedded.ports import ANSWER_TIMEOUT_S

USER = "billet"
DATABASE = "billet"
# A socket's whole path has about 100 bytes, so it cannot live in just any data folder.
_LONGEST_SOCKET_PARENT = 60
_SSL_REQUEST = struct.pack("!ii", 8, 80877103)


class Postgres(Child):
    """Keeps its data in `folder/postgres`. Its URL stays the same until `close`."""

    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave.

    def __init__(self, folder: Path) -> None:
        super().__init__("postgres", folder)
        self.data = folder / "postgres"
        self.bin_dir = find_postgres(self._major_version())
        self._owner = _unprivileged_user() if os.geteuid() == 0 else None
        parent = tempfile.gettempdir()
        if self._owner or len(os.fsencode(parent)) > _LONGEST_SOCKET_PARENT or "," in parent:
            parent = "/tmp"
        self.socket_dir = Path(tempfile.mkdtemp(prefix="billet-postgres-", dir=parent))
        self._give_to_owner(self.socket_dir)
        self.url = f"postgresql://{USER}@/{DATABASE}?host={quote(str(self.socket_dir))}"
        self.settings = {
            "listen_addresses": "",
            "port": "5432",  # Only names the socket.
            "unix_socket_directories": str(self.socket_dir),
            "fsync": "on",
            "synchronous_commit": "on",
        }

    def launch(self) -> None:
        self._remove_lock_files(self.stop_leftover())
        if not self.data.exists():
            self._initialize()
        self._give_to_owner(self.data)
        self._run("postgres", self.data, *(f"--{k}={v}" for k, v in self.settings.items()))

    def is_ready(self) -> bool:
        status = self._status()
        return len(status) >= 8 and status[0] == str(self.pid) and status[7] == "ready"

    def serves(self) -> bool:
        """It answers a request for TLS even during a recovery, which must not be cut short."""
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(ANSWER_TIMEOUT_S)
                connection.connect(str(self.socket_dir / f".s.PGSQL.{self.settings['port']}"))
                connection.sendall(_SSL_REQUEST)
                return bool(connection.recv(1))
        except OSError:
            return False

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self.socket_dir, ignore_errors=True)

    def _major_version(self) -> int | None:
        if not self.data.exists():
            return None
        try:
            return int((self.data / "PG_VERSION").read_text())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            raise StartError(f"{self.data} is not Postgres data; move it away") from None

    def _status(self) -> list[str]:
        """The lines of Postgres's lock file: process ID first, socket folder fifth."""
        try:
            text = (self.data / "postmaster.pid").read_text(errors="replace")
        except FileNotFoundError:
            return []
        return [line.strip() for line in text.splitlines()]

    def _remove_lock_files(self, dead_pid: int | None) -> None:
        """Postgres would honour a killed server's files if it is a zombie or its ID is reused."""
        status = self._status()
        if status[:1] != [str(dead_pid)]:
            return
        if len(status) > 4 and (sockets := Path(status[4])).name.startswith("billet-postgres-"):
            with contextlib.suppress(OSError):
                for file in sockets.glob(".s.PGSQL.*"):
                    file.unlink()
                if sockets != self.socket_dir:
                    sockets.rmdir()
        (self.data / "postmaster.pid").unlink()

    def _initialize(self) -> None:
        """Build the data folder under another name, so that an interrupted start leaves none."""
        draft = self.data.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        self._give_to_owner(draft)
        options = ["--auth-local=trust", "--auth-host=reject", "--encoding=UTF8", "--locale=C"]
        self._run("initdb", draft, f"--username={USER}", *options)
        self._finish("could not make its data folder")
        self._run("postgres", draft, "--single", "postgres", sql=f"CREATE DATABASE {DATABASE}")
        self._finish("could not make its database")
        draft.rename(self.data)

    def _finish(self, what: str) -> None:
        if self.wait_ended(START_TIMEOUT_S) != 0:
            self.kill()
            raise self.failure(what)

    def _run(self, program: str, data: Path, *arguments: str, sql: str = "") -> None:
        # The user's PG* variables are meant for some other server.
        env = {k: v for k, v in os.environ.items() if not k.startswith("PG")}
        handle = os.open(data, os.O_RDONLY)
        # The unprivileged user may have no access to the folder's parents, such as root's home.
        # An open handle reaches it without a change to their permissions.
        by_handle = self._owner and sys.platform == "linux"
        env |= {"PGDATA": f"/proc/self/fd/{handle}/." if by_handle else str(data), "LC_ALL": "C"}
        owner = self._owner
        try:
            with tempfile.TemporaryFile() as script:
                script.write(sql.encode())
                script.seek(0)
                self._spawn(
                    [self.bin_dir / program, *arguments],
                    env=env,
                    pass_fds=[handle],
                    stdin=script,
                    cwd="/",
                    user=owner.pw_uid if owner else None,
                    group=owner.pw_gid if owner else None,
                    extra_groups=[] if owner else None,
                )
        finally:
            os.close(handle)

    def _give_to_owner(self, folder: Path) -> None:
        if self._owner and folder.stat().st_uid != self._owner.pw_uid:
            for path in [*folder.rglob("*"), folder]:
                os.chown(path, self._owner.pw_uid, self._owner.pw_gid, follow_symlinks=False)


def _unprivileged_user() -> pwd.struct_passwd:
    """Postgres refuses to run as root."""
    for name in ("postgres", "nobody"):
        with contextlib.suppress(KeyError):
            return pwd.getpwnam(name)
    raise StartError("Postgres refuses root; add a user `postgres`, or run as another user")
