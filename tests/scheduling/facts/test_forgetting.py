import pytest

from tests.support.sandbox import Sandbox

CPU = {"cpu": 4}


@pytest.fixture
def pool():
    """The last report of `a` lists `w`, which was deleted after it."""
    pool = Sandbox()
    pool.hosts(b=CPU)
    pool.report("a", CPU, ready=["w"])
    pool.request("w", CPU)
    pool.send("workload.deleted", workload="w")
    return pool


def test_an_id_is_not_forgotten_while_a_stale_report_lists_it(pool):
    pool.wait(8 * 86400)
    assert not pool.expire("w")
    pool.hosts(b=CPU)
    assert pool.request("w", CPU)["type"] == "workload.placed"
    assert pool.state("w") == "placed b"


def test_an_id_is_not_forgotten_while_a_fresh_report_from_before_its_release_lists_it(pool):
    assert not pool.expire("w")


def test_a_failed_collection_does_not_make_the_old_list_new(pool):
    pool.report("a", current=False)
    assert not pool.expire("w")


@pytest.mark.parametrize("ready", [[], ["w"]])
def test_an_id_is_forgotten_once_its_target_has_reported_again(pool, ready):
    pool.report("a", CPU, ready=ready)
    assert pool.expire("w")
    assert not pool.pool.workloads


def test_a_released_workload_is_archived_exactly_while_no_report_lists_it(pool):
    def is_archived():
        return pool.pool.workloads["w"].is_archived

    assert not is_archived()
    pool.report("a", CPU)
    assert is_archived()
    pool.report("b", CPU, not_ready=["w"])
    assert not is_archived()
    pool.send("target.removed", name="b")
    assert is_archived()
