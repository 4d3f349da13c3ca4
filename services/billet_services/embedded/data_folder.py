"""The embedded Billet's folder: one `billet up` at a time, and where its servers listen."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from billet_services.embedded.child import try_lock, wait_for
from billet_services.embedded.errors import StartError

DEFAULT_DATA_DIR = Path(".billet")
RESTORED = "restored"
"""The file that marks a folder from `billet recover` until its targets have reported again."""
_LOCK = "up.lock"


class Urls(msgspec.Struct, frozen=True):
    """None stands for an outside server, whose URL may hold a secret and is not written down."""

    database_url: str | None = None
    nats_url: str | None = None


class _Holder(msgspec.Struct, frozen=True):
    pid: int
    urls: Urls


@contextlib.contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Lock the folder until the block ends or this process dies."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / _LOCK).open("a")
    except OSError as error:
        raise StartError(
            f"cannot use {folder} as the data folder: {error.strerror}. "
            "Choose another with --data-dir"
        ) from None
    with lock:
        # Wait briefly, since `embedded_urls` or a process that was just killed may hold the lock.
        if not wait_for(lambda: try_lock(lock), 1):
            process = f" (process {holder.pid})" if (holder := _read(folder)) else ""
            raise StartError(
                f"{folder} is in use by another `billet up`{process}. "
                "Stop that one, or choose another folder with --data-dir"
            )
        record_urls(folder, Urls())
        yield


def record_urls(folder: Path, urls: Urls) -> None:
    (folder / _LOCK).write_bytes(msgspec.json.encode(_Holder(os.getpid(), urls)))


def embedded_urls(folder: Path) -> Urls:
    """Where the servers of the `billet up` that runs on `folder` listen.

    Raises `StartError` if none runs there.
    """
    try:
        with (folder / _LOCK).open() as lock:
            if not try_lock(lock) and (holder := _read(folder)):
                return holder.urls
    except (FileNotFoundError, NotADirectoryError):
        raise StartError(f"{folder} is not the data folder of a `billet up`") from None
    except OSError as error:
        raise StartError(f"cannot read {folder}: {error.strerror}") from None
    raise StartError(f"no Billet runs on {folder}; start it with `billet up --data-dir {folder}`")


def _read(folder: Path) -> _Holder | None:
    try:
        return msgspec.json.decode((folder / _LOCK).read_bytes(), type=_Holder)
    except msgspec.DecodeError:
        return None
