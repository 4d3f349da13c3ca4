"""What each check gives."""

from typing import NamedTuple


class Finding(NamedTuple):
    """A `queries.Slip`, before it is said whose it is."""

    code: str
    message: str
