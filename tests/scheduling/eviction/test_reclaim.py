from collections import Counter

import pytest

from tests.support.sandbox import Sandbox


def gpu(count):
    return {"gpu": count}


def full_of(holders, gpus=1, **policy):
    """One host, filled by a workload for each of these queues."""
    pool = Sandbox(**policy)
    pool.hosts(host=gpu(len(holders) * gpus))
    for n, queue in enumerate(holders):
        pool.adopt(f"{queue}{n}", "host", gpu(gpus), queue=queue)
    return pool


def test_a_queue_gives_up_only_what_is_above_its_fair_share():
    pool = full_of("aaaa")
    pool.queue("a", quota=gpu(0))
    pool.queue("b")
    for n in range(4):
        pool.request(f"b{n}", gpu(1), queue="b", preemptible=True)
    assert pool.victims() == ["a3", "a2"]


def test_a_claimant_must_need_a_governed_resource():
    pool = full_of("aa")
    pool.queue("a", quota={"cpu": 0})
    pool.queue("b", quota={"cpu": 8})
    assert pool.request("claim", gpu(1), queue="b")["reason"] == "insufficient_capacity"


def test_a_victim_must_hold_what_its_queue_has_too_much_of():
    pool = Sandbox()
    pool.queue("a", quota=gpu(1))
    pool.queue("b", quota=gpu(1))
    pool.hosts(host={"gpu": 1, "cpu": 8})
    pool.adopt("in-quota", "host", gpu(1), queue="a")
    pool.queue("a", quota={"gpu": 1, "cpu": 0})
    pool.adopt("borrower", "host", {"cpu": 8}, queue="a")
    assert pool.request("claim", gpu(1), queue="b")["phase"] == "waiting"


def test_borrowed_room_is_taken_before_any_that_is_within_a_quota():
    pool = full_of("ba", in_quota_reclaim=True)
    pool.queue("a", quota=gpu(1))
    pool.queue("b", priority=9)
    pool.queue("c", quota=gpu(2), priority=1)
    pool.request("first", gpu(1), queue="c")
    pool.request("second", gpu(1), queue="c")
    assert pool.victims() == ["b0", "a1"]


def test_the_holders_of_a_queue_that_does_not_exist_are_left_alone():
    pool = full_of("a")
    pool.queue("b", quota=gpu(1))
    assert pool.request("claim", gpu(1), queue="b")["phase"] == "waiting"


def test_reclaim_makes_no_room_under_a_limit():
    pool = full_of("aa")
    pool.hosts(empty=gpu(8))
    pool.queue("org", limit=gpu(2), quota=gpu(2))
    pool.queue("a", parent="org")
    pool.queue("b", parent="org", quota=gpu(2))
    assert pool.request("claim", gpu(1), queue="b")["reason"] == "quota"


def test_reclaim_makes_no_room_under_a_limit_for_a_gang_with_a_small_member_to_spare():
    pool, gang = full_of("aa"), {"name": "g", "size": 1}
    pool.hosts(empty=gpu(8))
    pool.queue("org", limit=gpu(3), quota=gpu(3))
    pool.queue("a", parent="org")
    pool.queue("b", parent="org", quota=gpu(3))
    pool.request("small", gpu(1), queue="b", gang=gang, selector={"name": "nowhere"})
    pool.request("large", gpu(2), queue="b", gang=gang)
    assert not pool.victims()


@pytest.mark.parametrize(
    "news",
    [
        {"kind": "workload.deleted", "workload": "claim"},
        {"kind": "workload.deleted", "workload": "sibling"},
        {"kind": "queue.configured", "name": "unrelated"},
        {"kind": "pool.configured"},
    ],
    ids=lambda news: " ".join(news.values()),
)
def test_a_victim_of_reclaim_evicts_nobody_until(news):
    pool = Sandbox()
    pool.queue("a")
    pool.queue("b", quota=gpu(1))
    pool.report("host", gpu(1))
    pool.hosts(other=gpu(1))
    pool.adopt("victim", "host", gpu(1), queue="a", priority=1)
    pool.adopt("humble", "other", gpu(1), queue="a")
    pool.request("sibling", queue="a", gates=["review"])
    pool.request("claim", gpu(1), queue="b", selector={"name": "host"})
    pool.provisioner("stopped", "victim")
    assert pool.victims() == ["victim"]
    fields = dict(news)
    pool.send(fields.pop("kind"), **fields)
    assert pool.victims() == ["victim", "humble"]


def test_a_victim_that_joins_another_queue_is_not_freed_by_what_that_queue_released_before():
    pool, one = Sandbox(), {"gpu": 1}
    for name, quota in (("none", 0), ("owed", 1), ("other", 1)):
        pool.send("queue.configured", name=name, quota={"gpu": quota})
    pool.report("a", {"gpu": 2})
    for name in ("bystander", "victim"):
        pool.request(name, one, queue="none", preemptible=True)
    pool.request("claimant", one, queue="owed")
    pool.provisioner("stopped", "victim")
    pool.report("a", {"gpu": 2})
    for name in ("owed", "other"):
        pool.request(f"gated-{name}", one, queue=name, gates=["held"])

    pool.send("workload.deleted", workload="gated-other")
    pool.request("victim", one, queue="other", preemptible=True)
    pool.send("workload.deleted", workload="gated-owed")
    assert pool.state("bystander") == "placed a"


def teams():
    """Team c is within its quota, and has spot work of the lowest priority."""
    pool = Sandbox()
    pool.queue("a", quota=gpu(0))
    pool.queue("c", quota=gpu(9))
    pool.queue("c-spot", parent="c")
    pool.queue("c-firm", parent="c", quota=gpu(9))
    return pool


def test_another_team_gives_first_whatever_the_priorities_on_whichever_target():
    pool = teams()
    pool.hosts(first=gpu(1), second=gpu(1))
    pool.adopt("own-spot", "first", gpu(1), queue="c-spot", priority=0)
    pool.adopt("borrower", "second", gpu(1), queue="a", priority=50)
    pool.queue("c", quota=gpu(2))
    pool.request("claim", gpu(1), queue="c-firm")
    assert pool.victims() == ["borrower"]


def test_its_own_team_gives_only_what_the_others_cannot():
    pool = teams()
    pool.hosts(host=gpu(4))
    for n in range(2):
        pool.adopt(f"own-spot{n}", "host", gpu(1), queue="c-spot", priority=n)
        pool.adopt(f"borrower{n}", "host", gpu(1), queue="a", priority=50)
    pool.request("claim", gpu(3), queue="c-firm")
    assert sorted(pool.victims()) == ["borrower0", "borrower1", "own-spot0"]


def test_nobody_is_evicted_from_a_target_that_the_claimant_could_never_fit():
    pool = Sandbox()
    pool.hosts(host=gpu(2))
    pool.adopt("overstated", "host", gpu(4))
    pool.report("host", gpu(2), requested=gpu(1), ready=["overstated"])
    assert pool.request("claim", gpu(3), priority=1)["phase"] == "waiting"


def team_and_borrower(quota):
    """A team whose firm queue has all of its quota, and a borrower that has none."""
    pool = Sandbox()
    pool.queue("team", quota={"gpu": quota})
    pool.queue("firm", parent="team", quota={"gpu": quota})
    pool.queue("spot", parent="team")
    pool.queue("borrower")
    return pool


def test_what_a_sibling_queue_gives_up_lets_the_team_reclaim_from_a_borrower():
    pool = team_and_borrower(quota=8)
    pool.hosts(host={"gpu": 8})
    pool.adopt("spot", "host", {"gpu": 2}, queue="spot")
    pool.adopt("borrowed", "host", {"gpu": 6}, queue="borrower")
    assert pool.request("new", {"gpu": 8}, queue="firm")["phase"] == "nominated"
    assert sorted(pool.victims()) == ["borrowed", "spot"]


@pytest.mark.parametrize("hosts", [1, 40])
def test_a_team_gives_up_only_what_its_quota_has_no_room_for(hosts):
    pool = team_and_borrower(quota=8 * hosts)
    for n in range(hosts):
        pool.report(f"t{n}", {"gpu": 8})
        pool.adopt(f"borrowed{n}", f"t{n}", {"gpu": 2}, queue="borrower", priority=9)
        for m in range(3):
            pool.adopt(f"spot{n}-{m}", f"t{n}", {"gpu": 2}, queue="spot")
    for n in range(2 * hosts):
        pool.request(f"new{n}", {"gpu": 2}, queue="firm", gang={"name": "g", "size": 2 * hosts})
    kinds = Counter(victim.rstrip("0123456789-") for victim in pool.victims())
    assert kinds == {"borrowed": hosts, "spot": hosts}


def test_a_team_that_is_at_its_quota_takes_the_room_from_itself():
    pool = team_and_borrower(quota=4)
    pool.queue("borrower", quota={"gpu": 4})
    pool.hosts(ours={"gpu": 4}, theirs={"gpu": 4})
    pool.adopt("spot", "ours", {"gpu": 4}, queue="spot")
    pool.adopt("other", "theirs", {"gpu": 4}, queue="borrower")
    pool.request("new", {"gpu": 4}, queue="firm")
    assert pool.victims() == ["spot"]


def test_each_level_of_a_deep_tree_gives_up_its_own_part():
    pool = Sandbox()
    pool.queue("borrower")
    pool.queue("org", quota={"gpu": 8})
    pool.queue("org-spot", parent="org")
    pool.queue("team", parent="org", quota={"gpu": 8})
    pool.queue("team-spot", parent="team")
    pool.queue("firm", parent="team", quota={"gpu": 8})
    pool.hosts(host={"gpu": 8})
    for queue, size in {"team-spot": 2, "org-spot": 2, "borrower": 4}.items():
        pool.adopt(queue, "host", {"gpu": size}, queue=queue)
    pool.request("new", {"gpu": 8}, queue="firm")
    assert pool.victims() == ["team-spot", "org-spot", "borrower"]
