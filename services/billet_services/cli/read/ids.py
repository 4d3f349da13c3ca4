"""Lets a command that only reads take the end of a long ID in place of the whole."""

import billet
from billet.errors import quoted
from billet_services.cli.errors import Ambiguous


async def whole_id(client: billet.Client, given: str) -> str:
    """The ID that is `given`, or else the only one that ends with it, or else `given` itself."""
    try:
        found = await client.match(given)
    except billet.Rejected:
        return given  # An earlier version of Billet does not have this query.
    if found.total > 1:
        unlisted = found.total - len(found.workloads)
        raise Ambiguous(
            f"{found.total:,} IDs end with {quoted(given)}; give more of the one that you mean:",
            found.workloads + ([f"... and {unlisted:,} more"] if unlisted else []),
        )
    return found.workloads[0] if found.workloads else given
