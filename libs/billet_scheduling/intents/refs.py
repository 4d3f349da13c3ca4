"""The refs that a record remembers, so that a resend of an intent is only answered again."""

_REMEMBERED = 8


def with_ref(refs: tuple[str, ...], ref: str | None) -> tuple[str, ...]:
    return refs if ref is None else (*refs, ref)[-_REMEMBERED:]


def ref_of_kind(kind: str, ref: str | None) -> str | None:
    """So that a resize or a move is no repeat of a request that had the same ref."""
    return None if ref is None else f"{kind} {ref}"
