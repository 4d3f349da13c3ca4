import msgspec
import pytest
from msgspec.structs import replace

from billet_scheduling.facts.clock_fall import bring_times_back
from billet_scheduling.model.time import SECOND
from tests.simulation.judged import Stage
from tests.simulation.world import World
from tests.support.sandbox import START_US, Sandbox

HOUR_S = 3600
YEAR_S = 365 * 24 * HOUR_S
CPU = {"cpu": 1}


@pytest.mark.parametrize("fall_s", [5, HOUR_S, YEAR_S])
def test_a_report_from_the_future_is_stale_and_a_true_one_replaces_it(fall_s):
    billet = Sandbox()
    billet.hosts(a=CPU)
    billet.set_clock_back(fall_s)
    billet.request("w", CPU)
    assert billet.state("w") == "waiting capacity_unknown"
    assert billet.report("a", CPU, age_s=20)["type"] == "capacity.updated"
    assert billet.state("w") == "placed a"


def test_a_report_from_the_future_is_not_fresh_when_its_time_comes():
    billet = Sandbox()
    billet.hosts(a=CPU)
    billet.set_clock_back(HOUR_S)
    billet.wait(HOUR_S)
    billet.request("w", CPU)
    assert billet.state("w") == "waiting capacity_unknown"


def test_a_report_from_the_future_counts_for_nothing_even_before_times_are_brought_back():
    billet = Sandbox()
    billet.hosts(a=CPU)
    billet.now -= HOUR_S * SECOND
    billet.pool.begin(billet.now)
    assert not billet.pool.is_fresh(billet.pool.targets["a"])
    assert billet.report("a", CPU)["type"] == "capacity.updated"


def test_a_small_fall_leaves_a_fresh_target_fresh_and_a_stale_one_stale():
    billet = Sandbox(report_ttl="60s")
    billet.report("stale", {"cpu": 8}, age_s=65)
    billet.report("fresh", CPU, age_s=30)
    billet.set_clock_back(10)
    for name in "vw":
        billet.request(name, CPU)
    assert (billet.state("v"), billet.state("w")) == ("placed fresh", "waiting capacity_unknown")


def test_a_timer_runs_for_its_own_length_again():
    billet = Sandbox(provision_timeout="60s")
    billet.hosts(a=CPU)
    billet.request("w", CPU)
    billet.set_clock_back(YEAR_S)
    billet.wait(59)
    assert not billet.seen("workload.overdue")
    billet.wait(2)
    assert billet.seen("workload.overdue")


def test_a_target_that_refused_is_skipped_for_retry_after_and_no_longer():
    billet = Sandbox(retry_after="30s")
    billet.hosts(a=CPU)
    billet.request("w", CPU)
    billet.provisioner("refused", "w")
    billet.set_clock_back(YEAR_S)
    billet.hosts(a=CPU)
    billet.wait(29)
    assert billet.state("w").startswith("waiting")
    billet.wait(2)
    assert billet.state("w") == "placed a"


def test_min_runtime_protects_for_its_own_length_again():
    billet = Sandbox(min_runtime="30s")
    billet.hosts(a=CPU)
    billet.adopt("low", "a", CPU)
    billet.request("high", CPU, priority=1)
    billet.set_clock_back(YEAR_S)
    billet.hosts(a=CPU)
    billet.wait(29)
    assert billet.victims() == []
    billet.wait(2)
    assert billet.victims() == ["low"]


def test_the_next_report_that_omits_a_workload_ends_its_departure():
    billet = Sandbox()
    billet.hosts(a=CPU)
    billet.request("w", CPU)
    billet.send("workload.deleted", workload="w")
    billet.request("w", CPU)
    billet.set_clock_back(YEAR_S)
    assert billet.pool.workloads["w"].departures
    billet.wait(1)
    billet.hosts(a=CPU)
    assert billet.state("w") == "placed a"


def test_a_jump_forward_makes_a_workload_overdue_but_frees_no_room():
    billet = Sandbox()
    billet.hosts(a=CPU)
    billet.request("v", CPU)
    billet.now += YEAR_S * SECOND
    billet.wait(0)
    billet.hosts(a=CPU)
    billet.request("w", CPU)
    assert billet.seen("workload.overdue")
    assert (billet.state("v"), billet.state("w")) == ("placed a", "waiting insufficient_capacity")


SEQS = {"arrival", "seq", "attempt", "released_seq", "since_seq", "order"}


def later_fields(value, now, path=()):
    """The paths of the numbers that are times after `now`. A new field shows up here by itself."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from later_fields(inner, now, (*path, name))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from later_fields(inner, now, path)
    elif isinstance(value, int) and now < value < 2 * START_US:
        yield path


class Falling(Stage):
    """At every tenth message, it checks what a fall of a year would make of its records."""

    told = 0

    def tell(self, message):
        super().tell(message)
        self.told += 1
        if self.told % 10 == 0:
            self._check_fall()

    def _check_fall(self):
        pool = self.pool.copy()
        pool.begin(pool.now - YEAR_S * SECOND)
        bring_times_back(pool, self.pool.now)
        for key, workload in pool.workloads.items():
            assert order_of(workload) == order_of(self.pool.workloads[key])
            waits = [workload.spared_until, *(skip.until for skip in workload.skips.values())]
            assert max(waits) <= pool.now + pool.policy.retry_after_us
            assert (workload.expires_at or 0) <= pool.now + (workload.request.wait_timeout_us or 0)
            if loan := workload.loan:
                before = self.pool.workloads[key]
                assert loan.until - workload.placement.at == before.loan.until - before.placement.at
        workloads = [
            as_fields(replace(w, spared_until=0, skips={}, expires_at=None))
            for w in pool.workloads.values()
        ]
        others = map(as_fields, (*pool.targets.values(), *pool.gangs.values()))
        later = later_fields([*workloads, *others], pool.now)
        # A loan keeps its length, and the next round plans the start anew.
        assert {path[-1] for path in later if "loan" not in path} <= {*SEQS, "planned_start"}


def as_fields(value):
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return {name: as_fields(inner) for name, inner in value.items()}
    return list(map(as_fields, value)) if isinstance(value, tuple) else value


def order_of(workload):
    """Which of its times come after its placement, which tells the attempt that they belong to."""
    times = (workload.since, *(departure.since for departure in workload.departures.values()))
    return workload.placement and [time > workload.placement.at for time in times]


def test_no_time_in_any_record_of_a_random_world_stays_in_the_future():
    for seed in range(25):
        World(seed, Falling()).play(40)
