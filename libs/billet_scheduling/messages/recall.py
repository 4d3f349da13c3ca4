"""Which archived workloads some intents need, so that they are decided as on the whole pool."""

from collections.abc import Iterable

from msgspec import Struct

from billet.messages import TargetRemoved
from billet.subjects import workload_key
from billet_scheduling.messages import ParsedMessage


class Recall(Struct, frozen=True):
    """The archived workloads with these keys, and those that are leaving these targets."""

    keys: frozenset[str] = frozenset()
    targets: frozenset[str] = frozenset()


NO_RECALL = Recall()


def recall_for(messages: Iterable[ParsedMessage]) -> Recall:
    keys, targets = set(), set()
    for message in messages:
        if message.workload is not None:
            keys.add(workload_key(message.workload))
        elif isinstance(message.command, TargetRemoved):
            targets.add(message.command.name)
    return Recall(frozenset(keys), frozenset(targets))
