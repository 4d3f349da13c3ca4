"""What --prune adds to some files, so that the pool's queues and targets become as they say."""

from collections.abc import Iterator
from typing import Any, NamedTuple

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
from billet_scheduling.model.wording import some_of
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
    needed = Configuring if prune else Configuring | Removing
    if not any(isinstance(entry.message, needed) for entry in entries):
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

    def left_out(kind: str) -> list[dict[str, Any]]:
        configured = (m for m in config.messages if m["type"] == f"{kind}.configured")
        return [m for m in configured if (kind, m["name"]) not in latest]

    targets, queues = left_out("target"), left_out("queue")
    kept = list(latest.values())
    if faults := list(_orphans(kept, {queue["name"] for queue in queues})):
        raise BadInput(*faults)
    early_resets, resets = _resets(targets, kept)
    early_removals, removals = _removals(queues, kept)
    return Pruning(
        (*map(_entry, early_resets), *map(_entry, early_removals)),
        (*map(_entry, resets), *map(_entry, removals)),
    )


async def check_that_nothing_moves(
    client: Questions, entries: list[Entry], pruning: Pruning
) -> None:
    """Without its labels, a target may no longer suit its workloads. Raises `BadInput`."""
    pruned = (*pruning.first, *pruning.last)
    if not any(isinstance(entry.message, TargetConfigured) for entry in pruned):
        return

    async def evicted(messages: list[Entry]) -> dict[str, str]:
        plan = await client.plan(entry.document for entry in messages)
        rows = (row for row in plan.workloads if row.phase_before != "evicting")
        return {row.workload: row.target or "" for row in rows if row.phase == "evicting"}

    stated = [entry for entry in entries if isinstance(entry.message, Configuring | Removing)]
    with_pruning = await evicted(pruning.around(stated))
    if with_pruning and (moved := sorted(with_pruning.keys() - await evicted(stated))):
        targets = sorted({with_pruning[workload] for workload in moved})
        raise BadInput(
            f"--prune would reset the targets that the files leave out, and {some_of(moved)} would "
            f"have to leave {some_of(targets)}; add each target, with no settings if you mean that"
        )


def _resets(
    targets: list[dict[str, Any]], kept: list[Entry]
) -> tuple[list[TargetConfigured], list[TargetConfigured]]:
    """The resets to send before the files, and after. A shard must be free before it is taken."""
    left = {t.get("shard", t["name"]): t["name"] for t in targets if t.keys() > {"type", "name"}}

    def freeing(shard: str) -> list[TargetConfigured]:
        name = left.pop(shard, None)  # Once it is reset, it takes the shard of its own name.
        return [*freeing(name), TargetConfigured(name=name)] if name else []

    stated = (entry.message for entry in kept if isinstance(entry.message, TargetConfigured))
    early = [one for target in stated for one in freeing(target.shard or target.name.lower())]
    return early, [one for shard in list(left) for one in freeing(shard)]


def _removals(
    queues: list[dict[str, Any]], kept: list[Entry]
) -> tuple[list[QueueRemoved], list[QueueRemoved]]:
    """The removals to send before the files, and after. A child must go before its parent."""
    going = {e.message.name.lower() for e in kept if isinstance(e.message, QueueRemoved)}
    for queue in queues:  # Parents come first.
        if queue.get("parent") in going:
            going.add(queue["name"])
    removals = [QueueRemoved(name=queue["name"]) for queue in reversed(queues)]
    return [r for r in removals if r.name in going], [r for r in removals if r.name not in going]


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
