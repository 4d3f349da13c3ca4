"""Which taints a toleration covers."""

from collections.abc import Set

ANY = "*"


def untolerated(taints: Set[str], tolerations: Set[str]) -> set[str]:
    """A toleration covers the same text. `key=*` covers a key with any value or none, `*` all."""
    if not taints or ANY in tolerations:
        return set()
    return {t for t in taints - tolerations if f"{t.partition('=')[0]}={ANY}" not in tolerations}
