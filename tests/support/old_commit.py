"""The code of an earlier commit, to run beside today's."""

import subprocess
from pathlib import Path

_PACKAGES = ("libs", "services", "migrations")


class NoHistory(Exception):
    pass


def unpack(commit: str, folder: Path) -> str:
    """Returns the PYTHONPATH of its packages. They run on today's dependencies."""
    folder.mkdir(parents=True)
    archive = ["git", "-C", Path(__file__).parents[2], "archive", "--end-of-options", commit]
    try:
        packed = subprocess.run([*archive, *_PACKAGES], capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        raise NoHistory(f"it needs git, and a clone that has the commit {commit}") from None
    subprocess.run(["tar", "-x", "-C", folder], input=packed, check=True)
    return ":".join(str(folder / package) for package in _PACKAGES)
