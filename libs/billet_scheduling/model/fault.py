"""The record of a rule that raised an error or took too long."""

from msgspec import Struct

from billet_scheduling.model.time import MINUTE, NEVER, to_datetime

PLACING = frozenset({"allocate", "nominees", "probes"})
"""The actions that nothing can be placed without."""
ROUND = "round"
"""The task of a round that failed outside any action or message. Only messages then start one."""
HOW_TO_RETRY = "send pool.configured again, with the pool's whole policy"

_SUBJECTS = {"message": "a message's rule", "timer": "a timer's rule", ROUND: "a round"}
_PAUSES_US = (MINUTE, 10 * MINUTE, 100 * MINUTE)


class Fault(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    task: str
    """What failed: an action by its name, or `message`, `timer` or `round`."""
    cause: str
    """The rest of a sentence that begins with the task: "took over 20 s"."""
    at: int
    count: int = 1
    """How many times in a row it has failed."""
    until: int = 0
    """The action or the workload is set aside until then."""

    @property
    def summary(self) -> str:
        subject = _SUBJECTS.get(self.task, f"the action {self.task}")
        return f"{subject} {self.cause}"

    @property
    def words(self) -> str:
        """What happened and what to do, for something that is set aside."""
        retry = "It is not tried again by itself"
        if self.until < NEVER:
            retry = f"It is tried again at {to_datetime(self.until):%H:%M:%S} UTC"
        return f"{self.summary}, which is a bug; placement's log has the details. {retry}"


def retry_at(now: int, failures: int) -> int:
    """The cause may be temporary, such as a busy machine, so it is tried three more times."""
    return now + _PAUSES_US[failures - 1] if failures <= len(_PAUSES_US) else NEVER
