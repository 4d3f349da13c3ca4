import pytest

from billet_scheduling.index.fair_share import divide
from billet_scheduling.model.queue import Queue
from tests.support.sandbox import Sandbox

GOVERNED = {"quota": {"gpu": 0}}


@pytest.mark.parametrize(
    ("amount", "siblings", "shares"),
    [
        pytest.param(4, [(3, 0, 1, 9), (3, 0, 1, 9)], [3, 3], id="quotas first, even past the sum"),
        pytest.param(8, [(6, 0, 1, 1), (0, 0, 1, 9)], [1, 7], id="an unused quota to others"),
        pytest.param(8, [(0, 0, 3, 9), (0, 0, 1, 9)], [6, 2], id="the rest by weight"),
        pytest.param(8, [(0, 0, 3, 2), (0, 0, 1, 9)], [2, 6], id="no more than the demand"),
        pytest.param(8, [(1, 0, 9, 9), (0, 1, 1, 5)], [3, 5], id="to the higher priority first"),
        pytest.param(8, [(1, 0, 0, 9), (0, 0, 1, 2)], [1, 2], id="only its quota to no weight"),
    ],
)
def test_a_resource_is_given_out(amount, siblings, shares):
    demands = [
        (Queue(name=str(n), quota={"gpu": quota}, priority=priority, weight=weight), demand)
        for n, (quota, priority, weight, demand) in enumerate(siblings)
    ]
    assert list(divide(amount, "gpu", demands).values()) == shares


def wanting(pool, queue, gpus, **fields):
    pool.request(f"{queue}-{gpus}", {"gpu": gpus}, queue=queue, preemptible=True, **fields)


def test_a_share_is_not_rounded_on_its_way_down_the_tree():
    pool = Sandbox()
    pool.hosts(host={"gpu": 10})
    for name in "abc":
        pool.queue(name, **GOVERNED)
    pool.queue("a1", parent="a", weight=3)
    pool.queue("a2", parent="a", weight=2)
    for name in ("a1", "a2", "b", "c"):
        wanting(pool, name, 99)
    assert pool.agenda.index.queues.share("a1") == {"gpu": 2000}  # Three fifths of a third of ten.


def test_demand_leaves_out_the_gated_and_incomplete_gangs_and_stops_at_the_limit():
    pool = Sandbox()
    pool.queue("a", limit={"gpu": 20}, **GOVERNED)
    wanting(pool, "a", 1)
    wanting(pool, "a", 2, gates=["review"])
    wanting(pool, "a", 4, gang={"name": "g", "size": 2})
    assert pool.agenda.index.queues.demand("a") == {"gpu": 1000}
    wanting(pool, "a", 99)
    assert pool.agenda.index.queues.demand("a") == {"gpu": 20000}


def test_a_victim_leaves_its_queues_allocation_but_not_its_demand():
    pool = Sandbox()
    pool.queue("a", **GOVERNED)
    pool.queue("b", quota={"gpu": 1})
    pool.hosts(host={"gpu": 4})
    pool.adopt("victim", "host", {"gpu": 4}, queue="a")
    wanting(pool, "b", 1)
    assert pool.victims() == ["victim"]
    assert (pool.agenda.index.queues.allocation["a"], pool.agenda.index.queues.share("a")) == (
        {},
        {"gpu": 3000},
    )


def test_a_reporting_outage_moves_no_share():
    pool = Sandbox()
    pool.queue("a", **GOVERNED)
    pool.hosts(host={"gpu": 4})
    wanting(pool, "a", 99)
    pool.report("host", current=False)
    assert pool.agenda.index.queues.share("a") == {"gpu": 4000}


def test_a_queue_in_use_cannot_be_removed():
    pool = Sandbox()
    pool.queue("parent")
    pool.queue("a", parent="parent")
    wanting(pool, "a", 1)
    assert [pool.send("queue.removed", name=n)["reason"] for n in ("parent", "a")] == ["in_use"] * 2
