import random

import pytest
from msgspec.structs import replace

from billet import Rejected, queries
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.views.current_waits import Waits
from billet_scheduling.views.drains import drain_progress
from billet_scheduling.views.explain import explain
from billet_scheduling.views.queues import list_queues
from billet_scheduling.views.targets import list_targets
from billet_scheduling.views.timeline import timeline_of
from billet_scheduling.views.waiting_line import list_line
from billet_scheduling.views.workloads import find, show
from tests.support.sandbox import Sandbox


def index_of(box):
    return PoolIndex(box.pool.copy())


def why(box, workload, **fields):
    return explain(index_of(box), queries.ExplainRequest(workload=workload, **fields))


def shown(box, key):
    index = index_of(box)
    workload = index.pool.workloads[key]
    told = show(index.pool, workload, Waits(lambda: index), "")
    return replace(told, timeline=timeline_of(workload))


def test_a_targets_figures_add_up_and_only_ready_targets_have_room_in_the_total():
    box = Sandbox(overcommit={"cpu": 200}, default_resources={"cpu": 3})
    box.send("target.configured", name="a", headroom={"cpu": 1})
    box.report("a", {"cpu": 10}, ceiling={"cpu": 15}, usage={"cpu": 4}, not_ready=["stranger"])
    box.request("w", {"cpu": "2500m"})
    box.report("old", {"cpu": 50}, age_s=600)

    fleet = list_targets(box.pool, queries.TargetsRequest(), box.index)

    assert fleet.targets[0].resources["cpu"] == queries.Usage(
        used=4,
        starting=3,
        reserved=2.5,
        free=9.5,
        free_at_ceiling=19.5,
        limit=19,
        ceiling=29,
        checked=True,
    )
    assert fleet.states == {"ready": 1, "stale": 1}
    assert (fleet.resources["cpu"].limit, fleet.resources["cpu"].free) == (119, 9.5)


def test_a_waiting_workload_is_told_in_todays_figures_though_no_event_was_sent():
    box = Sandbox()
    box.report("a", {"cpu": 4})
    box.request("big", {"cpu": 16})
    box.report("b", {"cpu": 12})

    assert box.states["big"]["detail"] == {"insufficient:cpu": 1}
    assert why(box, "big").message.startswith("needs 16 cpu; the most free is 12, on b.")


def test_a_reason_never_rounds_too_little_up_to_what_is_needed():
    box = Sandbox()
    box.report("a", {"memory": 126 * 2**30 - 1})

    told = box.request("w", {"memory": "126Gi"})["message"]

    assert "needs 126Gi memory; the most free is 125.99Gi" in told


def test_a_target_with_two_states_is_found_by_either():
    box = Sandbox()
    box.report("old", {"cpu": 1}, age_s=600)
    box.report("sick", {"cpu": 1}, healthy=False)
    for name in ("old", "sick"):
        box.send("target.cordoned", name=name)

    def names(state):
        return [
            t.name
            for t in list_targets(box.pool, queries.TargetsRequest(state=state), box.index).targets
        ]

    assert list(map(names, ("cordoned", "stale", "unhealthy", "ready"))) == [
        ["old", "sick"],
        ["old"],
        ["sick"],
        [],
    ]


def test_explain_gives_each_target_its_rank_or_its_causes():
    box = Sandbox()
    box.send("target.configured", name="tainted", taints=["x"])
    for name, cpu, memory in (("far", 1, 1), ("near", 3, 8), ("tainted", 9, 9), ("tight", 4, 4)):
        box.report(name, {"cpu": cpu, "memory": memory})
    box.report("roomy", {"cpu": 8, "memory": 8})
    box.report("grows", {"cpu": 1, "memory": 1}, ceiling={"cpu": 99, "memory": 99})
    box.request("w", {"cpu": 4, "memory": 4})

    told = why(box, "W")

    assert [(v.target, v.rank, v.causes) for v in told.targets] == [
        ("roomy", 1, []),
        ("tight", 2, []),
        ("grows", 3, []),
        ("near", None, ["insufficient:cpu"]),
        ("far", None, ["insufficient:cpu", "insufficient:memory"]),
        ("tainted", None, ["taint"]),
    ]
    assert told.targets[0].free == {"cpu": 8, "memory": 8}
    assert told.causes == {"taint": 1, "insufficient:cpu": 2, "insufficient:memory": 1}
    assert [v.target for v in why(box, "w", target="AR").targets] == ["near", "far"]


def test_the_decision_is_told_as_it_was_recorded_whatever_came_later():
    box = Sandbox()
    box.report("a", {"cpu": 4})
    box.report("b", {"cpu": 8})
    box.request("w", {"cpu": 2})
    box.report("c", {"cpu": 64})

    told = why(box, "w")

    assert (told.decision.target, told.decision.score, told.targets[0].target) == ("b", 0.25, "c")
    assert [(s.step, s.left) for s in told.decision.steps] == [
        ("targets", 2),
        ("fit", 2),
        ("spread", 1),
    ]


@pytest.mark.parametrize("seed", range(20))
def test_the_ranks_are_the_order_in_which_the_rules_would_choose(seed):
    dice = random.Random(seed)
    box = Sandbox(
        strategy=dice.choice(["spread", "pack"]),
        rank_by=dice.choice([[], ["memory", "cpu"]]),
        prefer_fewer_guests=dice.random() < 0.5,
    )
    for n in range(8):
        capacity = {"cpu": dice.randint(1, 6), "memory": dice.randint(2, 6)}
        guests = [f"g{n}-{g}" for g in range(dice.randrange(3))]
        labels = {"disk": dice.choice(["ssd", "hdd"])}
        box.report(f"t{n}", capacity, ceiling={"cpu": 4}, ready=guests, labels=labels)
    asked = {"resources": {"cpu": 3, "memory": 2}, "prefer": {"disk": "ssd"}}
    box.request("gated", **asked, gates=["hold"])
    ranked = [verdict.target for verdict in why(box, "gated").targets if verdict.rank]

    chosen = []
    for n in range(8):
        chosen.append(box.request(f"w{n}", **asked)["target"])
        box.send("target.cordoned", name=chosen[-1])

    assert ranked == chosen


def two_teams():
    box = Sandbox()
    box.send("queue.configured", name="org", quota={"gpu": 8})
    for name in ("blue", "red"):
        box.send("queue.configured", name=name, parent="org", quota={"gpu": 4})
    box.report("a", {"gpu": 8})
    return box


def test_explain_names_the_quota_the_victim_and_the_rule():
    box = two_teams()
    box.request("loan", {"gpu": 8}, queue="red", preemptible=True)
    box.request("owner", {"gpu": 4}, queue="blue")
    box.request("greedy", {"gpu": 1}, queue="blue")

    assert [victim.workload for victim in why(box, "owner").victims] == ["loan"]
    assert why(box, "greedy").quotas == [
        queries.QuotaStop(queue="blue", kind="quota", resource="gpu", bound=4, held=4, needed=1)
    ]
    box.provisioner("stopped", "loan")
    eviction = why(box, "loan").eviction
    assert (eviction.reason, eviction.for_workload) == ("reclaim", "owner")
    assert "fair share" in eviction.rule


def test_a_queue_lists_the_workloads_of_the_queues_below_it():
    box = two_teams()
    box.queue("solo")
    for queue in ("blue", "red", "solo"):
        box.request(f"of-{queue}", queue=queue)

    def found(queue):
        rows = find(box.pool, queries.FindRequest(queue=queue), Waits(lambda: index_of(box)))
        return [row.workload for row in rows.workloads]

    assert (found("org"), found("red")) == (["of-blue", "of-red"], ["of-red"])


def test_a_place_in_the_pools_line_is_told_apart_from_the_place_in_a_queue():
    box = two_teams()
    box.send("pool.paused")
    for name, queue in (("b1", "blue"), ("b2", "blue"), ("r1", "red")):
        box.request(name, {"gpu": 1}, queue=queue)

    told = why(box, "b2")

    assert (told.position, told.in_line, told.queue_position, told.queue_in_line) == (3, 3, 2, 2)


def test_the_queue_tree_has_each_subtrees_figures_and_shows_an_orphan():
    box = two_teams()
    box.send("queue.configured", name="orphan", parent="missing")
    box.request("r1", {"gpu": 6}, queue="red", preemptible=True)
    box.request("r2", {"gpu": 6}, queue="red", preemptible=True)

    tree = list_queues(index_of(box)).queues

    assert [(q.name, q.depth, q.rooted) for q in tree] == [
        ("org", 0, True),
        ("blue", 1, True),
        ("red", 1, True),
        ("orphan", 0, False),
    ]
    for queue in (tree[0], tree[2]):
        assert (queue.allocation, queue.demand, queue.share) == (
            {"gpu": 6},
            {"gpu": 12},
            {"gpu": 8},
        )
        assert (queue.holding, queue.waiting) == (1, 1)


@pytest.mark.parametrize("seed", range(20))
def test_the_line_is_the_order_in_which_a_resumed_pool_serves(seed):
    dice = random.Random(seed)
    box = two_teams()
    box.send("queue.configured", name="solo", quota={"gpu": 2}, priority=dice.randint(-1, 1))
    box.report("a", {"gpu": 100})
    box.send("pool.paused")
    box.request("gated", {"gpu": 1}, queue="solo", gates=["hold"])
    for n in range(12):
        queue, size = dice.choice(["blue", "red", "solo"]), {"gpu": dice.randint(1, 3)}
        box.request(f"w{n}", size, queue=queue, priority=dice.randrange(2), preemptible=True)
    for n in range(2):
        box.request(
            f"m{n}", {"gpu": 2}, queue="red", preemptible=True, gang={"name": "g", "size": 2}
        )
    index = index_of(box)

    *line, aside = list_line(index, queries.LineRequest()).workloads
    assert list_line(index, queries.LineRequest(offset=3, limit=2)).workloads == line[3:5]
    assert why(box, line[6].workload).position == 7
    box.send("pool.paused", paused=False)

    assert [row.workload for row in line] == [e["workload"] for e in box.seen("workload.placed")]
    assert (aside.workload, aside.position) == ("gated", None)


def test_a_drain_says_why_each_workload_stays():
    box = Sandbox(max_moves=1)
    box.report("a", {"cpu": 16})
    for name, cpu, movable in (
        ("first", 1, True),
        ("next", 1, True),
        ("big", 8, True),
        ("fixed", 1, False),
    ):
        box.request(name, {"cpu": cpu}, movable=movable)
    box.report(
        "a", {"cpu": 16}, requested={"cpu": 11}, ready=["first", "next", "big", "fixed", "x"]
    )
    box.report("b", {"cpu": 4})
    box.send("target.cordoned", name="a", drain=True)

    drain = drain_progress(index_of(box), queries.DrainRequest(target="A"))

    assert [(row.workload, row.to) for row in drain.leaving] == [("first", "b")]
    causes = {row.workload: row.cause for row in drain.staying}
    assert causes == {"big": "no_room", "fixed": "not_movable", "next": "turn"}
    assert "the most free is 3, on b" in drain.staying[0].why
    assert drain.unknown == 1


def test_every_phase_can_be_shown_and_explained():
    box = Sandbox()
    box.send("workload.deleted", workload="never-seen")
    box.request("no-targets", {"gpu": 1})
    assert why(box, "no-targets").total == 0
    box.report("gone", {"cpu": 1})
    box.request("lost", {"cpu": 1}, gang={"name": "g", "size": 1, "together_by": "name"})
    box.send("target.removed", name="gone", force=True)
    box.send("target.configured", name="a", probe=True)
    box.report("a", {"cpu": 1}, ready=["adopted"])
    box.request("probing", {"cpu": 1})
    box.request("adopted")

    for key, workload in box.pool.workloads.items():
        assert shown(box, key).timeline[-1].what == why(box, key).phase == workload.phase
    with pytest.raises(Rejected, match="has no workload 'nobody'"):
        why(box, "nobody")


def test_explaining_a_workload_does_not_change_the_fair_shares_that_are_shown_next():
    box = Sandbox()
    box.queue("a", quota={"gpu": 0})
    box.queue("b", quota={"gpu": 0})
    box.report("host", {"gpu": 8})
    box.request("first", {"gpu": 20}, queue="a", preemptible=True)
    index = index_of(box)
    explain(index, queries.ExplainRequest(workload="first"))
    assert [queue.share for queue in list_queues(index).queues] == [{"gpu": 8}, {"gpu": 0}]

    box.request("second", {"gpu": 20}, queue="b", preemptible=True)
    index.pool.load_workload("second", box.pool.workloads["second"])
    explain(index, queries.ExplainRequest(workload="second"))

    assert [queue.share for queue in list_queues(index).queues] == [{"gpu": 4}, {"gpu": 4}]
