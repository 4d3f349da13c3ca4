"""A Job's ID in Billet, and the labels and annotations that the dispatcher reads and writes."""

import re
from typing import NamedTuple, Self

from billet_services.agents.kubernetes.accounting import WORKLOAD_ANNOTATION
from billet_services.agents.kubernetes.objects import Metadata

MANAGER = "billet.dev/dispatcher"
PREFIX = "billet/"

QUEUE = "billet/queue"
"""A label of the namespace."""

# What a Job's owner may set, as a label or an annotation.
PRIORITY = "billet/priority"
PREEMPTIBLE = "billet/preemptible"
DURATION = "billet/duration"
WAIT_TIMEOUT = "billet/wait-timeout"
HOLD = "billet/hold"
"""On one cluster, where `spec.suspend` is the dispatcher's, this keeps a Job out of the line."""
SETTINGS = (PRIORITY, PREEMPTIBLE, DURATION, WAIT_TIMEOUT, HOLD)

# The dispatcher's annotations. The admission policy lets nobody else change any but STATUS.
ID = "billet/id"
"""On the hub's Job it means that it was requested. Its copy and its pods have it too."""
MEMBER = "billet/member"
RUN = "billet/run"
"""The UID of the one Job that may run for it: its copy on that member, or on one cluster itself."""
STATUS = "billet/status"
STOPPING = "billet/stopping"
"""On one cluster: the dispatcher suspended it, and not its owner."""
PINNED = "billet/pinned"
"""On one cluster: the keys that the dispatcher added to its `nodeSelector`."""
WORKLOAD = WORKLOAD_ANNOTATION
"""The agent lists a Job with this in its reports, so only a Job that has a place gets it."""
OWN = (ID, MEMBER, RUN, STATUS, STOPPING, PINNED, WORKLOAD)

# Labels of copies and pods, for selectors.
HUB = "billet/hub"
JOB_UID = "billet/job-uid"

_ID = re.compile(r"([a-z0-9-]+)/([a-z0-9.-]+)/([0-9a-f-]{36})")


class JobId(NamedTuple):
    namespace: str
    name: str
    uid: str

    def __str__(self) -> str:
        return "/".join(self)

    @classmethod
    def of(cls, metadata: Metadata) -> Self:
        return cls(metadata.namespace, metadata.name, metadata.uid)

    @classmethod
    def parse(cls, text: str) -> Self | None:
        found = _ID.fullmatch(text)
        return cls(*found.groups()) if found else None

    @classmethod
    def marked_on(cls, metadata: Metadata) -> Self | None:
        """That of the hub's Job, on a copy or a pod."""
        return cls.parse(metadata.annotations.get(ID, ""))


class Record(NamedTuple):
    """What the hub's Job says of where it may run."""

    member: str
    uid: str


def is_requested(metadata: Metadata) -> bool:
    """A manifest that was saved from another Job has that Job's marks, which do not count."""
    return JobId.marked_on(metadata) == JobId.of(metadata)


def record_on(metadata: Metadata) -> Record | None:
    member, uid = metadata.annotations.get(MEMBER), metadata.annotations.get(RUN)
    return Record(member, uid) if member and uid and is_requested(metadata) else None


def setting(metadata: Metadata, key: str) -> str | None:
    value = metadata.annotations.get(key, metadata.labels.get(key))
    return None if value is None else value.strip()


def pinned_on(metadata: Metadata) -> list[str]:
    return [key for key in metadata.annotations.get(PINNED, "").split(",") if key]
