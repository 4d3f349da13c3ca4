"""The `billet` command with bugs planted in it. Each acts only in the pool that has its name."""

import dataclasses

from msgspec.structs import replace

from billet import Client, WorkloadDeleted
from billet.events import WorkloadPlaced, WorkloadReleased
from billet_ledger.transaction import Transaction
from billet_runtime.bus.relay import Relay
from billet_runtime.writer import Write, Writer
from billet_scheduling.model.workload import NO_HARDWARE
from billet_scheduling.state.pool import Pool
from billet_services.cli import main as billet


def plant(owner, name):
    def wrap(bug):
        sound = getattr(owner, name)
        setattr(owner, name, lambda *arguments, **options: bug(sound, *arguments, **options))

    return wrap


def main():
    @plant(Pool, "put_workload")
    def put_workload(sound, pool, key, workload):
        if workload and pool.name == "reserves-nothing":
            workload = replace(workload, reserved=())
        if workload and pool.name == "keeps-reservations":
            workload = replace(workload, reserved=workload.held_targets)
        if workload and pool.name == "forgets-devices":
            workload = replace(workload, hardware=NO_HARDWARE)
        sound(pool, key, workload)

    @plant(Pool, "put_queue")
    def put_queue(sound, pool, name, queue):
        if pool.name == "ignores-queues":
            queue = replace(queue, quota={}, limit={})
        sound(pool, name, queue)

    @plant(Write, "commit")
    def place_twice(sound, write, pool, **options):
        if pool.name == "places-twice":
            for event in [e for e in pool.changes.events if isinstance(e, WorkloadPlaced)]:
                other = f"t{int(event.target == 't0')}"
                pool.changes.events.append(replace(event, seq=pool.next_seq(), target=other))
        return sound(write, pool, **options)

    @plant(Transaction, "commit")
    def commit(sound, transaction, pool, events, *, next_round_at, **options):
        if pool.name == "never-wakes":
            next_round_at = None
        if pool.name == "stores-no-deletion":
            for event in pool.changes.events:
                if isinstance(event, WorkloadReleased):
                    pool.changes.workloads.pop(event.workload, None)
        if pool.name == "ends-no-stay":
            steps = pool.changes.steps
            steps[:] = [(key, old, new) for key, old, new in steps if new.phase != "released"]
        return sound(transaction, pool, events, next_round_at=next_round_at, **options)

    @plant(Writer, "begin")
    def begin(sound, writer, batch, *recall):
        if batch.pool == "reorders":
            batch = dataclasses.replace(batch, deliveries=batch.deliveries[::-1])
        return sound(writer, batch, *recall)

    @plant(Relay, "_publish")
    async def publish(sound, relay, pool, events):
        lost = {"drops-events": "workload.running", "drops-answers": "workload.released"}.get(pool)
        if events := [event for event in events if event[1] != lost]:
            await sound(relay, pool, events)

    @plant(Client, "send")
    async def send(sound, client, message, **options):
        if client.pool == "says-yes-unasked" and isinstance(message, WorkloadDeleted):
            return replace(
                await client.state(message.workload), phase="released", ref=options["ref"]
            )
        return await sound(client, message, **options)

    billet(prog_name="billet")


if __name__ == "__main__":
    main()
