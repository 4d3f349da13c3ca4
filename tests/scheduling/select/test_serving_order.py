import pytest

from tests.support.sandbox import Sandbox

ONE = {"gpu": 1}


def served(pool, gpus):
    pool.hosts(host={"gpu": gpus})
    return [event["workload"] for event in pool.seen("workload.placed")]


def test_a_line_is_served_by_priority_then_arrival_and_never_blocked():
    pool = Sandbox()
    pool.request("early", ONE)
    pool.request("late", ONE)
    pool.request("huge", {"gpu": 9}, priority=2)
    pool.request("urgent", ONE, priority=1)
    pool.request("early", ONE)
    assert served(pool, 3) == ["urgent", "early", "late"]


@pytest.mark.parametrize(
    ("a", "b", "gpus", "order"),
    [
        pytest.param({}, {}, 4, "abab", id="the lower dominant share, then the lower name"),
        pytest.param({}, {"priority": 1}, 4, "bbaa", id="the higher priority"),
        pytest.param({"priority": 1}, {"quota": ONE}, 4, "baab", id="within its quota"),
        pytest.param({"weight": 0}, {"quota": {"gpu": 0}}, 4, "bbaa", id="within its fair share"),
    ],
)
def test_among_siblings_the_next_is_the_one_with(a, b, gpus, order):
    pool = Sandbox()
    for name, fields in (("a", a), ("b", b)):
        pool.queue(name, **fields)
        for n in range(2):
            pool.request(f"{name}{n}", ONE, queue=name, preemptible=True)
    assert "".join(workload[0] for workload in served(pool, gpus)) == order


def test_a_leafs_priority_counts_only_among_its_siblings():
    pool = Sandbox()
    pool.queue("lab")
    pool.queue("prod", priority=1)
    pool.queue("proud", parent="lab", priority=99)
    pool.queue("humble", parent="prod")
    for name in ("proud", "humble"):
        pool.request(name, ONE, queue=name)
    assert served(pool, 1) == ["humble"]
