"""Gets programs from conda-forge and from Debian into a cache, with no need for root."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from billet_services.embedded.errors import StartError, last_lines

DOWNLOAD_TIMEOUT_S = 900
_COMPLETE_MARK = ".whole"


def cache_dir() -> Path:
    if configured := os.environ.get("BILLET_CACHE_DIR"):
        return Path(configured).absolute()
    if os.geteuid() == 0:
        # Postgres then runs as another user, who cannot reach into root's home.
        return Path("/var/cache/billet")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "billet"


def downloaded_folders() -> list[Path]:
    """The folders of programs that earlier downloads have left."""
    roots = sorted((mark.parent for mark in cache_dir().glob(f"*/{_COMPLETE_MARK}")), reverse=True)
    return [root / folder for folder in ("bin", "usr/sbin") for root in roots]


def from_conda_forge(spec: str) -> Path:
    """The folder into which a package, such as `postgresql=17`, is installed."""

    def install(prefix: Path) -> None:
        # In a process of its own, so that the solver's threads and memory end with it.
        module = "billet_services.embedded.conda"
        _run([sys.executable, "-m", module, spec, str(prefix), str(cache_dir() / "rattler")])

    return _cached("conda-forge", spec, install)


def from_debian(package: str) -> Path:
    """The folder into which a package is unpacked, without its dependencies."""

    def unpack(root: Path) -> None:
        apt = root / "apt"
        (apt / "lists" / "partial").mkdir(parents=True)
        # With its lists and cache in a folder of ours, apt needs no root. It still checks
        # the archive's signatures.
        apt_get = ["apt-get", "-q", f"-oDir::State::Lists={apt / 'lists'}", f"-oDir::Cache={apt}"]
        _run([*apt_get, "update"])
        _run([*apt_get, "download", package], cwd=apt)
        for archive in apt.glob("*.deb"):
            _run(["dpkg-deb", "--extract", str(archive), str(root)])
        shutil.rmtree(apt)

    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise StartError("this system has no apt")
    return _cached("Debian", package, unpack)


def _cached(source: str, name: str, fill: Callable[[Path], None]) -> Path:
    """Fill a cache folder unless it is complete. A download that was cut short starts again."""
    folder = cache_dir() / re.sub(r"[^a-z0-9]+", "-", f"{source} {name}".lower())
    mark = folder / _COMPLETE_MARK
    if mark.exists():
        return folder
    try:
        if not folder.parent.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            folder.parent.chmod(0o755)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not mark.exists():
                print(f"getting {name} from {source}", file=sys.stderr, flush=True)
                shutil.rmtree(folder, ignore_errors=True)
                fill(folder)
                mark.touch()
    except OSError as error:
        raise StartError(f"{error}; set BILLET_CACHE_DIR to a folder that you can write") from None
    return folder


def _run(command: list[str], cwd: Path | None = None) -> None:
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=DOWNLOAD_TIMEOUT_S,
            umask=0o022,
        )
    except subprocess.TimeoutExpired:
        raise StartError(f"no answer within {DOWNLOAD_TIMEOUT_S} s") from None
    if done.returncode:
        raise StartError(last_lines(done.stderr, 3).strip())
