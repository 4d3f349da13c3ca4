"""A target that refused a workload is not offered it again for `retry_after`."""

from msgspec.structs import replace

from billet_scheduling.model.reasons import SkipCause
from billet_scheduling.select.filters.filter import Filter, eligibility


def skipped(cause: SkipCause, words: str, advice: str) -> Filter:
    """A filter for the targets that a workload skips with this cause.

    When a skip ends, a timer removes it from the workload, which is then tried again.
    """
    return Filter(
        cause=cause.value,
        words=words,
        advice=advice,
        applies=lambda terms: terms.skips,
        rules_out=lambda room, terms: room.targets.named(t for t, c in terms.skips if c == cause),
        depends_on=eligibility,
    )


REFUSED = skipped(
    SkipCause.REFUSED,
    "whose provisioner refused it",
    "put right the refusal that `billet show` quotes, and wait for the pool's retry_after",
)
NOT_READY = replace(
    skipped(
        SkipCause.NOT_READY,
        "where it was not ready within ready_timeout",
        "wait for the pool's retry_after, and raise ready_timeout if it starts slowly",
    ),
    cause=REFUSED.cause,
)
