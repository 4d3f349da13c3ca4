import pytest

from billet import PodSet, queries
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.views.explain import explain
from billet_scheduling.views.fill import fill
from billet_scheduling.views.targets import list_targets
from billet_scheduling.views.warnings import list_warnings
from billet_scheduling.views.without import without
from tests.support.hardware import cluster, group, host, pods
from tests.support.sandbox import Sandbox


@pytest.fixture
def box():
    box = Sandbox(models={"gpu": "model"})
    a100, t4 = {"labels": {"model": "a100"}}, {"labels": {"model": "t4"}}
    cluster(box, "c", group("a", 0, 6, 6, can_add=2, **a100), group("t", 5, 5, **t4))
    host(box, "h", 0.5, 0.5, 0, **t4)
    return box


def index_of(box):
    return PoolIndex(box.pool.copy())


def counts(split):
    return {part.free: part.count for part in split.parts}


def test_targets_show_the_split_after_reservations_and_the_totals_by_model(box):
    box.request("w", pods=pods(1, 7))
    reply = list_targets(box.pool, queries.TargetsRequest(), box.index)
    nodes, devices = reply.targets
    assert {name: use.free for name, use in reply.models.items()} == {"gpu:a100": 5, "gpu:t4": 8}
    assert list(reply.resources) == ["cpu", "gpu"]
    assert (counts(nodes.split[0]), nodes.unbound_pods) == ({3: 2, 2: 2, 1: 1}, 1)
    assert devices.devices == {"gpu": {"0": 0.5, "1": 0.5, "2": 1}}


def test_many_different_amounts_are_shown_as_ranges_that_add_up():
    box = Sandbox()
    cluster(box, "c", group("g", *range(100), gpu=100))
    (split,) = list_targets(box.pool, queries.TargetsRequest(), box.index).targets[0].split
    assert (split.exact, split.parts[0].free, sum(counts(split).values())) == (False, 100, 100)


def test_explain_gives_each_targets_split_and_the_room_by_model(box):
    box.request("w", pods=pods(1, 4, selector={"model": "t4"}))
    told = explain(index_of(box), queries.ExplainRequest(workload="w"))
    verdict = next(one for one in told.targets if one.target == "c")
    assert (verdict.causes, counts(verdict.split[0])) == (["fragmented:gpu"], {3: 2})
    assert verdict.why == "needs 4 gpu on one node; the most free on a node is 3"
    assert told.free_by_model == {"gpu:t4": 8}


@pytest.mark.parametrize(
    "shape",
    [
        {"resources": {"gpu": 0.3}, "selector": {"name": "h"}},
        {"pods": [PodSet(resources={"gpu": 3})]},
        {"pods": [PodSet(count=2, resources={"gpu": 2}), PodSet(resources={"gpu": 1})]},
        {"pods": [PodSet(resources={"gpu": 2})], "queue": "team"},
    ],
)
def test_fill_counts_as_many_as_are_then_placed(box, shape):
    box.queue("team", limit={"gpu:a100": 5})
    box.queue("default")
    counted = fill(index_of(box), queries.FillRequest(**shape)).at_ceiling
    for n in range(counted.count + 1):
        box.request(f"w{n}", **shape)
    models = [f"gpu:{event['models']['gpu']}" for event in box.seen("workload.placed")]
    assert len(models) == counted.count > 0
    assert all(models.count(name) == count for name, count in counted.by_model.items())


def test_fill_says_when_the_parts_run_out_first(box):
    asked = queries.FillRequest(pods=[PodSet(resources={"gpu": 8})], selector={"name": "c"})
    room = fill(index_of(box), asked).now
    assert (room.count, room.limited_by) == (1, "fragmented:gpu")


def test_without_a_target_its_pods_need_nodes_elsewhere():
    box = Sandbox()
    cluster(box, "a", group("g", 0))
    cluster(box, "b", group("g", 4, 4))
    box.request("w", pods=pods(1, 8))
    assert not without(box.pool.copy(), queries.WithoutRequest(targets=["a"])).fits


def test_slips_about_models_and_nodes_are_warned_of(box):
    box.report("bare", {"gpu": 1})
    box.queue("default", quota={"gpu:A100": 99})
    box.request("typo", pods=pods(1, 1, selector={"model": "t44"}))
    box.request("large", pods=pods(1, 9))
    asked = queries.WarningsRequest(workloads=["typo", "large"], settings=True)
    found = {(s.name, s.code): s.message for s in list_warnings(index_of(box), asked).warnings}
    assert "did you mean gpu:a100?" in found["default", "unknown_resource"]
    assert "did you mean t4?" in found["typo", "unknown_value"]
    assert "needs 9 gpu on one node" in found["large", "never_fits"]
    assert ("bare", "no_model") in found


@pytest.mark.parametrize("left", [7, 0])
def test_explain_says_so_if_a_workloads_own_target_has_become_too_small(left):
    box, labels = Sandbox(models={"gpu": "model"}), {"model": "a100"}
    box.report("h", {"gpu": 8}, labels=labels)
    box.request("w", {"gpu": 8})
    box.report("h", {"gpu": left}, requested={"gpu": left}, labels=labels, ready=["w"])
    told = explain(index_of(box), queries.ExplainRequest(workload="w"))
    assert told.causes == {"insufficient:gpu": 1}
