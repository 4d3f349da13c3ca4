"""Whether the disk under the data folder is full."""

import contextlib
import errno
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from billet_services.embedded.errors import StartError

_MIB = 2**20
# Postgres stops when it cannot add a 16 MiB file to its log, well before the last byte is used.
_LEAST_FREE_BYTES = 32 * _MIB
FIX = "free some space there"


def full_disk(folder: Path) -> str | None:
    """A message that says which disk is full, or None if there is room."""
    # Either server's data may be on a disk of its own.
    for place in (folder, folder / "postgres", folder / "nats"):
        try:
            if (free_bytes := shutil.disk_usage(place).free) < _LEAST_FREE_BYTES:
                return f"the disk that holds {place} is full ({free_bytes // _MIB} MiB free)"
            # Only a write shows that the user's quota or the disk's inodes are used up.
            with tempfile.TemporaryFile(dir=place, buffering=0) as file:
                file.write(bytes(4096))
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                return f"the disk that holds {place} is full ({error.strerror})"
    return None


@contextlib.contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """If a start fails on a full disk, say that first: the logs had no room to say it."""
    try:
        yield
    except (StartError, OSError) as error:
        if found := full_disk(folder):
            raise StartError(f"{found}; {FIX}, and start again.\n{error}") from None
        raise
