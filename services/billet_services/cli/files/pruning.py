"""What --prune adds to some files, so that the pool's queues and targets become as they say."""

from collections.abc import Iterator
from typing import NamedTuple

from billet import queries
from billet.messages import (
    PoolConfigured,
    PoolRemoved,
    QueueConfigured,
    QueueRemoved,
    TargetConfigured,
    TargetRemoved,
)
from billet.questions import Questions
from billet_services.cli.errors import BadInput
from billet_services.cli.files.messages import Entry
from billet_services.cli.output.terminal import warn

Configuring = PoolConfigured | TargetConfigured | QueueConfigured
Removing = PoolRemoved | TargetRemoved | QueueRemoved


class Pruning(NamedTuple):
    """The messages to send before and after those of the files."""

    first: tuple[Entry, ...] = ()
    last: tuple[Entry, ...] = ()

    def around(self, entries: list[Entry]) -> list[Entry]:
        return [*self.first, *entries, *self.last]


def check_as_configuration(entries: list[Entry], *, prune: bool) -> None:
    """Check files that stand for a pool's configuration. Raises `BadInput`."""
    if not any(
        isinstance(e.message, Configuring if prune else Configuring | Removing) for e in entries
    ):
        harm = "--prune would remove all that the pool has" if prune else "nothing can be compared"
        raise BadInput(
            f"the files configure no pool, target or queue, so {harm}; "
            "check the path, or start from `billet config`"
        )
    first: dict[tuple[str, str], Entry] = {}
    for entry in entries:
        if prune and isinstance(entry.message, PoolRemoved):
            raise BadInput(f"{entry.where}: a removed pool has nothing to prune; leave out --prune")
        if isinstance(entry.message, Configuring):
            subject = _subject_of(entry.message)
            if (earlier := first.setdefault(subject, entry)) is not entry:
                what = " ".join(subject) if subject[1] else "the pool"
                warn(f"warning: {entry.where}: this replaces {what} of {earlier.where}; keep one")


async def ask_what_to_prune(client: Questions, entries: list[Entry]) -> Pruning:
    config = await client.config()
    has_policy = any(m["type"] == "pool.configured" and len(m) > 1 for m in config.messages)
    if has_policy and not any(isinstance(entry.message, PoolConfigured) for entry in entries):
        warn(
            "warning: the files have no pool.configured, so the pool keeps its policy; "
            "`billet config` prints it"
        )
    return pruning_for(entries, config)


def pruning_for(entries: list[Entry], config: queries.Config) -> Pruning:
    """Reset the targets and remove the queues that no entry names. Raises `BadInput`."""
    latest = {
        _subject_of(entry.message): entry
        for entry in entries
        if isinstance(entry.message, Configuring | Removing)
    }
    targets, queues = (
        [
            m
            for m in config.messages
            if m["type"] == f"{kind}.configured" and (kind, m["name"]) not in latest
        ]
        for kind in ("target", "queue")
    )
    kept = list(latest.values())
    if faults := list(_orphans(kept, {queue["name"] for queue in queues})):
        raise BadInput(*faults)
    # Two targets cannot have one shard, so one that gives its shard up must do so first.
    shards = {
        e.message.shard or e.message.name.lower()
        for e in kept
        if isinstance(e.message, TargetConfigured)
    }
    resets = [target for target in targets if target.keys() > {"type", "name"}]
    first = [TargetConfigured(name=t["name"]) for t in resets if t.get("shard") in shards]
    last = [TargetConfigured(name=t["name"]) for t in resets if t.get("shard") not in shards]
    removals = [QueueRemoved(name=queue["name"]) for queue in reversed(queues)]  # Children first.
    return Pruning(tuple(map(_entry, first)), (*map(_entry, last), *map(_entry, removals)))


def _orphans(kept: list[Entry], removed: set[str]) -> Iterator[str]:
    for entry in kept:
        queue = entry.message
        if isinstance(queue, QueueConfigured) and (queue.parent or "").lower() in removed:
            yield (
                f"{entry.where}: the parent of queue {queue.name} is {queue.parent}, which the "
                "files leave out and --prune would remove; add it, or give another parent"
            )


def _subject_of(message: Configuring | Removing) -> tuple[str, str]:
    """The kind and the name of what it is about. The pool has no name."""
    kind = str(message.__struct_config__.tag).partition(".")[0]
    return kind, getattr(message, "name", "").lower()


def _entry(message: TargetConfigured | QueueRemoved) -> Entry:
    return Entry(message, None, f"pruning {' '.join(_subject_of(message))}", line=0)
