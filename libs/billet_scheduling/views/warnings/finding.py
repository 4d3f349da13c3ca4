"""What each check gives."""

from typing import NamedTuple


class Finding(NamedTuple):
    """A `queries.Slip` without the workload, queue, target or pool that it is about."""

    code: str
    message: str
