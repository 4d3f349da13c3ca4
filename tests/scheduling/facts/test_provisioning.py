import pytest

from billet_scheduling.views.timeline import timeline_of
from tests.support.sandbox import Sandbox

CPU = {"cpu": 4}


@pytest.fixture
def pool():
    """`w` is placed on a, and b is free."""
    pool = Sandbox()
    pool.hosts(a=CPU, b=CPU)
    pool.request("w", CPU)
    return pool


def test_a_confirmed_workload_is_never_again_told_to_be_created(pool):
    assert pool.request("w", CPU)["type"] == "workload.placed"
    pool.provisioner("provisioned", "w", shard="a")
    assert pool.request("w", CPU)["type"] == "workload.confirmed"


def test_drift_moves_the_reservation(pool):
    drifted = pool.provisioner("provisioned", "w", target="B")
    assert (drifted["type"], drifted["intended"]) == ("workload.drifted", "a")
    assert pool.request("next", CPU)["target"] == "a"


def test_a_placement_is_confirmed_by_the_shard_that_it_pinned(pool):
    pool.send("target.configured", name="a", shard="renamed")
    assert pool.provisioner("provisioned", "w", shard="a")["type"] == "workload.confirmed"


def test_a_move_ends_by_the_shard_that_it_pinned(pool):
    pool.request("w", CPU, movable=True)
    pool.send("target.cordoned", name="a", drain=True)
    pool.send("target.configured", name="b", shard="renamed")
    pool.provisioner("provisioned", "w", shard="b")
    assert pool.state("w") == "placed b"


def test_a_workload_with_no_place_is_adopted_where_it_was_provisioned(pool):
    pool.request("huge", {"cpu": 40})
    adopted = pool.send("workload.provisioned", workload="huge", shard="b")
    assert (adopted["type"], adopted["target"]) == ("workload.confirmed", "b")


def test_a_refusing_target_is_skipped_for_retry_after(pool):
    pool.provisioner("refused", "w")
    assert pool.seen("workload.placed")[-1]["previous_target"] == "a"
    pool.provisioner("refused", "w")
    assert pool.states["w"]["detail"] == {"refused": 2}
    pool.wait(61)
    assert pool.state("w") == "placed a"


def test_a_final_refusal_releases(pool):
    assert pool.provisioner("refused", "w", final=True)["reason"] == "refused"


def test_a_refusal_changes_nothing_for_a_running_workload(pool):
    pool.report("a", CPU, ready=["w"])
    assert pool.provisioner("refused", "w", final=True)["type"] == "input.accepted"


@pytest.mark.parametrize("kind", ["provisioned", "refused", "stopped"])
@pytest.mark.parametrize("ending", ["refused", "stopped", "deleted"])
def test_an_answer_to_an_attempt_that_is_over_is_outdated(pool, kind, ending):
    answer = {"workload": "w", "attempt": pool.states["w"]["attempt"]}
    pool.send(f"workload.{ending}", **({"workload": "w"} if ending == "deleted" else answer))
    before = pool.states["w"]
    assert pool.send(f"workload.{kind}", **answer, shard="a")["reason"] == "outdated"
    assert pool.states["w"] is before


@pytest.mark.parametrize(
    ("workload", "shard", "reason"), [("x", "a", "unknown_workload"), ("w", "x", "unknown_target")]
)
def test_what_is_unknown_is_named(pool, workload, shard, reason):
    assert pool.send("workload.provisioned", workload=workload, shard=shard)["reason"] == reason


def test_an_id_requested_anew_keeps_its_last_attempt_until_it_is_placed(pool):
    attempt = pool.send("workload.deleted", workload="w")["attempt"]
    assert pool.request("w", CPU, gates=["review"])["attempt"] == attempt
    assert pool.request("w", CPU)["attempt"] > attempt


@pytest.mark.parametrize("final", [False, True])
def test_the_reason_for_a_refusal_is_kept_as_plain_text(final):
    pool = Sandbox()
    pool.report("a", {"cpu": 1})
    pool.request("w", {"cpu": 1})
    pool.provisioner("refused", "w", message="no storage\0\x1b[2J", final=final)
    moments = {moment.what: moment.message for moment in timeline_of(pool.pool.workloads["w"])}
    assert moments["refused"] == "on a: 'no storage\\x00\\x1b[2J'"
