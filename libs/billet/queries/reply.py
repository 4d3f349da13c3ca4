"""What all replies build on, and the reply to a query that failed."""

from msgspec import Struct

Number = int | float
Figures = dict[str, Number]


class Reply(Struct, frozen=True, kw_only=True, gc=False):
    pass


class Failure(Reply, frozen=True, kw_only=True):
    """The reply to a query that failed."""

    error: str
    message: str


class Slip(Reply, frozen=True, kw_only=True):
    """A warning of something that is valid, but is probably not what was meant."""

    code: str
    """`wrong_unit`, `unknown_resource`, `unknown_label`, `unknown_value`, `never_fits`,
    `no_model`, `slow_clock`, or `set_aside` for an action that failed."""
    kind: str
    """What it is about: a `workload`, `queue`, `target` or `pool`."""
    name: str
    others: int
    """How many more of that kind have the same warning."""
    message: str
