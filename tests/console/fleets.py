"""Fleets to look at, built through the public client."""

import random
from datetime import UTC, datetime, timedelta

import billet
from billet import CapacityReported, QueueConfigured, TargetCordoned, WorkloadRequested

ZONES = ("east", "north", "west")
TEAMS = {"vision": "detector", "speech": "transcribe", "serving": "ranker"}


def report(target, *, age_s=0, **fields):
    observed_at = datetime.now(UTC) - timedelta(seconds=age_s)
    return target, CapacityReported(observed_at=observed_at, **fields)


async def send(client, messages):
    async for answer in client.send_all(messages):
        assert not isinstance(answer, billet.InputRejected), answer


async def three_targets(client):
    """One that is full, one with a reservation and a ceiling, and one that is stale."""
    size = {"cpu": 16, "memory": "64Gi"}
    await send(
        client,
        [
            report("mgmt-1", capacity=size, requested={"cpu": 15, "memory": "32Gi"}),
            report("mgmt-2", capacity=size, ceiling={"cpu": 32, "memory": "128Gi"}),
            report("mgmt-3", capacity=size, age_s=3600, labels={"zone": "b"}),
        ],
    )
    await client.place("web", {"cpu": 4, "memory": "8Gi"})
    await client.place("giant", {"cpu": 64})


async def gpu_fleet(client, targets):
    """Nodes in three zones, shared by three teams: most of it runs, and some waits."""
    chance = random.Random(7)
    names = [f"{ZONES[n % 3]}-{n // 3 + 1:02}" for n in range(targets)]
    gpus = 8 * targets
    await client.configure(
        billet.PoolConfigured(strategy="balance", report_ttl="1h"),
        QueueConfigured(name="research", quota={"gpu": gpus * 6 // 10}),
        QueueConfigured(name="vision", parent="research", quota={"gpu": gpus * 4 // 10}),
        QueueConfigured(name="speech", parent="research", quota={"gpu": gpus * 2 // 10}),
        QueueConfigured(name="serving", priority=10, quota={"gpu": gpus * 3 // 10}),
    )

    def job(number, gpu, **more):
        team = more.pop("queue", None) or chance.choice(["vision", *TEAMS])
        size = {"cpu": 10 * gpu, "memory": f"{64 * gpu}Gi", "gpu": gpu}
        return WorkloadRequested(
            workload=f"{team}/{TEAMS[team]}-{number}",
            queue=team,
            **{"resources": size, "preemptible": True} | more,
        )

    odd = chance.sample(names, max(5, targets // 50))
    stale, unhealthy, cordoned = {*odd[::5], *odd[1::5]}, {*odd[2::5]}, [*odd[3::5], *odd[4::5]]
    reports, running = [], []
    for number, name in enumerate(names):
        used = chance.choice([0, 1, 2, 3, 4, 4, 5, 6, 6, 7, 8, 8])
        jobs = [job(100 + number, used, running_on=name)] if used else []
        running += jobs
        reports.append(
            report(
                name,
                age_s=chance.randint(4000, 9000) if name in stale else chance.randint(2, 40),
                capacity={"cpu": 96, "memory": "768Gi", "gpu": 8},
                requested={"cpu": 2 + 10 * used, "memory": f"{8 + 64 * used}Gi", "gpu": used},
                ready=[one.workload for one in jobs],
                labels={"zone": name.partition("-")[0]},
                healthy=name not in unhealthy,
            )
        )
    await send(client, reports)
    await send(client, [*running, *(TargetCordoned(name=name) for name in cordoned)])
    fresh = [job(100 + targets + n, chance.choice([1, 2, 2])) for n in range(6 + targets // 40)]
    await send(client, fresh)
    for waiting in (
        job("xl", 1, queue="vision", resources={"gpu": 16}),
        job("batch", 8, queue="speech", preemptible=False, resources={"gpu": gpus // 4}),
        job("nightly", 8, queue="speech", preemptible=False, gates=["dataset"]),
        job("canary", 2, queue="serving", selector={"zone": "south"}),
    ):
        await client.place(waiting)


async def vm_hosts(client):
    """Adopted VMs: two that must be apart and are not, a bundle that moves, and two resizes."""
    await client.configure(billet.PoolConfigured(adopt_listed=True, overcommit={"cpu": 400}))
    apart = billet.ListedRequest(group="db", max_per_domain=1, movable=True)
    together = billet.ListedRequest(bundle="shop", movable=True)
    guests = {
        "pve-1": {"db-1": (96, apart), "db-2": (96, apart), "mail": (16, None)},
        "pve-2": {"shop-app": (16, together), "shop-cache": (8, together), "build": (128, None)},
        "pve-3": {"wiki": (160, None)},
    }
    ceph = billet.SharedResource(capacity="40Ti", requested="31Ti", usage="18Ti")
    for host, listed in guests.items():
        cpu, gib = 8 * len(listed), sum(size for size, _ in listed.values())
        details = {
            name: billet.WorkloadDetails(
                resources={"cpu": 8, "memory": f"{size}Gi"},
                usage={"cpu": 2, "memory": f"{size // 2}Gi"},
                request=request,
            )
            for name, (size, request) in listed.items()
        }
        figures = {
            "capacity": {"cpu": 32, "memory": "256Gi"},
            "requested": {"cpu": cpu, "memory": f"{gib}Gi"},
            "usage": {"cpu": cpu // 4, "memory": f"{gib // 2}Gi"},
            "shared": {"storage/ceph": ceph},
        }
        await client.report(*report(host, ready=list(listed), details=details, **figures))
    await client.move("shop-app", "pve-3")
    await client.resize("mail", {"memory": "32Gi"})
    await client.resize("mail", {"memory": "128Gi"})
    await client.configure(
        billet.PoolConfigured(adopt_listed=True, overcommit={"cpu": 400}, survive_loss_of="name")
    )


async def jobs_with_durations(client):
    """A large job is guarded, a short one has borrowed its room, and four wait behind them."""
    await client.configure(billet.PoolConfigured(starvation_after="0s", report_ttl="1d"))
    for name, kind in (("gpu-1", "timed"), ("gpu-2", "open")):
        await client.report(*report(name, capacity={"gpu": 8}, labels={"kind": kind}))
    for name, gpu, kind, more in (
        ("finetune", 6, "timed", {"duration": "3h"}),
        ("notebook", 8, "open", {}),
        ("pretrain", 8, "timed", {"duration": "2d"}),
        ("smoke-test", 2, "timed", {"duration": "20m"}),
        ("sweep", 4, "timed", {"duration": "5h"}),
        ("evaluate", 4, "open", {}),
        ("impatient", 8, "timed", {"wait_timeout": "1h"}),
        ("nightly", 1, "timed", {"gates": ["dataset"]}),
    ):
        await client.place(
            WorkloadRequested(workload=name, selector={"kind": kind}, **more), {"gpu": gpu}
        )
