"""What must be remembered of a gang, beyond its members."""

from msgspec import Struct


class PlacedGang(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """It exists from when `size` members first hold targets together until none of them does."""

    name: str
    finishing: bool = False
    """A member that had a place was released since the gang was last whole."""
    short_since: int | None = None
    """Since when fewer than `size` members have held targets."""
