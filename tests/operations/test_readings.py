from msgspec.structs import replace

from billet_scheduling.model.policy import Policy
from billet_scheduling.model.pool import PoolState
from billet_scheduling.model.queue import Queue
from billet_scheduling.model.target import Report, Target, TargetConfig
from billet_scheduling.model.time import MINUTE, SECOND
from billet_scheduling.model.workload import Placement, Request, Wait, Workload
from billet_scheduling.state.pool import Pool
from billet_services.query import gauge_readings
from billet_services.query.gauge_readings import MOST_DOMAINS, MOST_MODELS, MOST_QUEUE_SERIES
from billet_services.query.snapshots import Snapshot
from tests.support.sandbox import Sandbox

NOON = 1000 * MINUTE


def a_pool(*targets, **policy):
    pool = Pool("p")
    pool.begin(NOON)
    pool.load_state(PoolState(policy=Policy(**policy)))
    for target in targets:
        pool.load_target(target)
    return pool


def a_target(name, *, age_us=0, used=1, healthy=True, **fields):
    report = Report(
        capacity={"cpu": 4000}, ceiling={"cpu": 6000}, usage={"cpu": used * 1000}, healthy=healthy
    )
    config = TargetConfig(name=name, shard=name)
    return Target(config=config, report=report, observed_at=NOON - age_us, current=True, **fields)


def read(pool):
    return gauge_readings.read(Snapshot(pool))


def shown(reading, prefix, elapsed_s=0):
    return {
        " ".join([name.removeprefix(prefix), *(value for _, value in labels[1:])]).strip(): value
        for (name, labels), value in reading.after(elapsed_s).items()
        if name.startswith(prefix)
    }


def test_only_targets_that_take_work_have_anything_free_and_none_has_less_than_nothing():
    targets = [
        a_target("ready", age_us=MINUTE),
        a_target("overfull", used=9),
        a_target("stale", age_us=6 * MINUTE),
        a_target("unhealthy", healthy=False),
        a_target("in-repair", age_us=6 * MINUTE, cordoned=True),
        a_target("removed", removed=True),
    ]
    reading = read(a_pool(*targets))
    assert shown(reading, "targets") == {"ready": 2, "stale": 1, "unhealthy": 1, "cordoned": 1}
    assert shown(reading, "capacity.") == {
        "used cpu": 13,
        "reserved cpu": 0,
        "free cpu": 3,
        "room cpu": 5,
        "ceiling cpu": 30,
    }
    assert round(reading.good_for_s) == 4 * 60
    assert shown(read(a_pool(*targets, fit_against="current")), "capacity.")["room cpu"] == 3


def test_each_model_is_a_resource_of_its_own_and_their_number_is_bounded():
    box = Sandbox(models={"gpu": "model"})
    box.report("a", {"gpu": 8}, requested={"gpu": 2}, labels={"model": "a100"})
    box.report("b", {"gpu": 4}, labels={"model": "t4"})
    assert shown(read(box.pool), "capacity.free") == {"gpu": 10, "gpu:a100": 6, "gpu:t4": 4}
    for number in range(MOST_MODELS):
        box.report(f"t{number}", {"gpu": 1}, labels={"model": f"a{number}"})
    ceilings = shown(read(box.pool), "capacity.ceiling")
    assert (len(ceilings), ceilings["gpu:t4"]) == (1 + MOST_MODELS, 4)


def test_a_shared_resource_is_counted_once():
    box = Sandbox()
    for name in ("a", "b"):
        box.report(name, {"cpu": 4}, shared={"ceph": {"capacity": 100, "requested": 20}})
    box.request("vm", {"cpu": 1, "ceph": 30})
    gauges = shown(read(box.pool), "capacity.")
    parts = ("used", "reserved", "free", "room", "ceiling")
    assert [gauges[f"{part} ceph"] for part in parts] == [20, 30, 50, 50, 100]


def test_every_loss_is_counted_and_the_worst_are_named():
    box = Sandbox(survive_loss_of="name")
    box.hosts(**{f"t{number}": {"cpu": 1} for number in range(MOST_DOMAINS)}, zeus={"cpu": 8})
    box.adopt("large", "zeus", {"cpu": 8}, preemptible=False)
    reading = read(box.pool)
    assert shown(reading, "failover.domains") == {"covered": MOST_DOMAINS, "at_risk": 1}
    named = shown(reading, "failover.without_place")
    assert (len(named), named["zeus"], named["t0"]) == (MOST_DOMAINS, 1, 0)


def test_a_wait_grows_by_itself_and_does_not_count_the_time_that_a_workload_ran():
    pool = a_pool()
    new = Workload(key="a", request=Request(id="a"), arrival=NOON - MINUTE, phase="waiting")
    evicted = replace(
        new,
        key="b",
        arrival=1,
        wait=Wait("quota", ""),
        changed_at=NOON - SECOND,
        placement=Placement(target="t", shard="t", at=1),
    )
    for workload in (new, evicted):
        pool.load_workload(workload.key, workload)
    assert shown(read(pool), "longest_wait", elapsed_s=10) == {"queued": 70, "quota": 11}


def test_a_wait_is_counted_though_seq_is_ahead_of_a_clock_that_was_set_back():
    pool, request = a_pool(), Request(id="a")
    times = {"arrival": NOON + 60 * MINUTE, "changed_at": NOON - MINUTE}
    pool.load_workload("a", Workload(key="a", request=request, phase="waiting", **times))
    assert shown(read(pool), "longest_wait") == {"queued": 60}


def test_a_huge_pool_has_a_bounded_number_of_series():
    pool = a_pool(*(a_target(f"t{number}") for number in range(10_000)))
    assert len(read(pool).values) == 6
    pool.load_queue("root", Queue(name="root", quota={"cpu": 1000}))
    for number in range(2 * MOST_QUEUE_SERIES):
        pool.load_queue(f"q{number}", Queue(name=f"q{number}", parent="root"))
    quotas = shown(read(pool), "queue.quota")
    assert (len(quotas), quotas["root cpu"]) == (MOST_QUEUE_SERIES, 1)
