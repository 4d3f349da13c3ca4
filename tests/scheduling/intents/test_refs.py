import pytest

from tests.support.sandbox import Sandbox

CPU = {"cpu": 1}


@pytest.fixture
def pool():
    pool = Sandbox()
    pool.hosts(a={"cpu": 4}, b={"cpu": 4})
    return pool


def test_a_resent_request_never_reruns_a_finished_job(pool):
    pool.request("job", CPU, ref="once")
    pool.report("a", {"cpu": 4}, finished=["job"])
    assert pool.request("job", CPU, ref="once")["type"] == "workload.released"


def test_a_resent_deletion_never_deletes_a_successor(pool):
    assert pool.send("workload.deleted", workload="job", ref="once")["reason"] == "deleted"
    pool.request("job", CPU)
    assert pool.send("workload.deleted", workload="job", ref="once")["phase"] == "placed"


@pytest.mark.parametrize(("later_refs", "phase"), [(7, "released"), (8, "placed")])
def test_the_last_eight_refs_of_an_id_are_remembered(pool, later_refs, phase):
    pool.request("job", CPU, ref="once")
    for _ in range(later_refs):
        pool.send("workload.deleted", workload="job")
    assert pool.request("job", CPU, ref="once")["phase"] == phase


def test_a_rejected_message_may_be_sent_again_with_its_ref(pool):
    assert pool.request("w", CPU, running_on="c", ref="once")["reason"] == "unknown_target"
    pool.hosts(c=CPU)
    assert pool.request("w", CPU, running_on="c", ref="once")["target"] == "c"


def test_events_keep_the_spelling_of_the_first_request(pool):
    pool.request("Job", CPU)
    assert pool.request("JOB", CPU)["workload"] == "Job"


@pytest.mark.parametrize(
    "change", [{"resources": {"cpu": 2}}, {"queue": "other"}, {"gang": {"name": "g", "size": 1}}]
)
def test_what_a_holder_is_counted_by_cannot_change(pool, change):
    pool.request("w", CPU)
    assert pool.request("w", **{"resources": CPU} | change)["reason"] == "immutable"


def test_other_changes_are_kept_and_do_not_move_a_holder(pool):
    pool.request("w", CPU)
    again = pool.request("w", {"cpu": "1000m"}, selector={"name": "b"}, metadata={"k": "v"})
    assert (again["target"], again["metadata"]) == ("a", {"k": "v"})


def test_a_claimant_is_answered_with_its_nomination(pool):
    pool.adopt("spot", "a", {"cpu": 4})
    answer = pool.request("urgent", CPU, priority=1, selector={"name": "a"})
    assert answer["type"] == "workload.nominated"
