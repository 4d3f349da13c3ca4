"""A small file system of a test's own, which can be filled without touching the real disk."""

import contextlib
import errno
import shutil
import subprocess
import sys
from pathlib import Path


class CannotMount(Exception):
    pass


@contextlib.contextmanager
def small_disk(folder: Path, options: str):
    """Mount a tmpfs on a new folder. `options` are those of `mount`, such as `size=160m`."""
    if sys.platform != "linux" or not shutil.which("mount"):
        raise CannotMount("it needs Linux's tmpfs")
    folder.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder]
    if (done := subprocess.run(mount, capture_output=True, text=True)).returncode:
        raise CannotMount(f"cannot mount a tmpfs: {' '.join(done.stderr.split())}")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk: Path):
    """To the last byte."""
    assert disk.is_mount(), f"{disk} is on the real disk"
    try:
        with (disk / "filler").open("ab", buffering=0) as filler:
            while True:
                filler.write(bytes(2**20))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise


def free(disk: Path):
    (disk / "filler").unlink()


def use_up_log_files(bin_dir: Path, database_url: str):
    """Have Postgres move on through its spare WAL files, until it needs a new one."""
    write = "SELECT pg_logical_emit_message(true, 'test', ''), pg_switch_wal()"
    command = [bin_dir / "psql", "-X", "-d", database_url, *["-c", write] * 12]
    subprocess.run(command, capture_output=True, timeout=60)
