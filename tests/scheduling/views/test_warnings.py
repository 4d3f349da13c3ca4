"""Warnings of likely slips, and the workloads that a list marks."""

import pytest
from msgspec.structs import replace

from billet import limits, queries
from billet_scheduling.views.current_waits import Waits
from billet_scheduling.views.fill import fill
from billet_scheduling.views.warnings import list_warnings
from billet_scheduling.views.warnings.names import near_name
from billet_scheduling.views.workloads import find
from tests.scheduling.views.test_views import index_of
from tests.support.sandbox import Sandbox

HOST = {"cpu": 16, "memory": "64Gi", "disk": "1Ti", "nvidia.com/gpu": 4}
ONE = {"cpu": 1}


@pytest.fixture
def box():
    box = Sandbox()
    box.report("a", HOST, labels={"zone": "east", "rack": "1"})
    box.report("b", HOST, labels={"zone": "west", "rack": "2"})
    return box


def slips(box):
    asked = queries.WarningsRequest(workloads=list(box.pool.workloads), settings=True)
    return list_warnings(index_of(box), asked).warnings


def codes(box):
    return [slip.code for slip in slips(box)]


def request(**fields):
    return {"type": "workload.requested", "workload": "w"} | fields


def queue(**fields):
    return {"type": "queue.configured", "name": "default"} | fields


def target(**fields):
    return {"type": "target.configured", "name": "a"} | fields


def policy(**fields):
    return {"type": "pool.configured"} | fields


def send(box, message):
    fields = dict(message)
    assert box.send(fields.pop("type"), **fields)["type"] != "input.rejected"


SLIPS = [
    (request(resources={"memory": 4096}), "wrong_unit", "did you mean 4096Mi?"),
    (request(resources={"memory": 4}), "wrong_unit", "did you mean 4Mi or 4Gi?"),
    (request(resources={"disk": "500m"}), "wrong_unit", "did you mean 500Mi or 500Gi?"),
    (request(resources={"cpu": "500M"}), "wrong_unit", "did you mean 500m?"),
    (request(resources={"cpu": "4Gi"}), "wrong_unit", "did you mean 4?"),
    (request(resources={"cpu": 2000}), "wrong_unit", "did you mean 2000m?"),
    (request(resources={"memory": "16Ti"}), "wrong_unit", "did you mean 16Gi?"),
    (queue(quota={"memory": 65536}), "wrong_unit", "memory=65536 looks far too small"),
    (queue(limit={"memory": "4m"}), "wrong_unit", "did you mean 4Mi or 4Gi?"),
    (queue(limit={"cpu": "500M"}), "wrong_unit", "all targets together have 32"),
    (target(headroom={"memory": 8}), "wrong_unit", "headroom: memory=8"),
    (target(headroom={"cpu": 500}), "wrong_unit", "more than the target's 16"),
    (target(ceiling={"memory": 128}), "wrong_unit", "ceiling: memory=128"),
    (policy(default_resources={"memory": 2048}), "wrong_unit", "did you mean 2048Mi?"),
    (policy(overcommit={"cpu": 3}), "wrong_unit", "did you mean 300?"),
    (request(resources={"gpu": 1}), "unknown_resource", "did you mean nvidia.com/gpu?"),
    (request(resources={"ram": 1}), "unknown_resource", "the targets have cpu, disk, memory and"),
    (queue(quota={"cpus": 1}), "unknown_resource", "quota: no target has the resource cpus"),
    (queue(limit={"mem": 0}), "unknown_resource", "did you mean memory?"),
    (target(headroom={"memroy": "1Gi"}), "unknown_resource", "did you mean memory?"),
    (policy(rank_by=["Memory"]), "unknown_resource", "rank_by: "),
    (policy(default_resources={"cpus": 1}), "unknown_resource", "did you mean cpu?"),
    (request(selector={"zoen": "east"}), "unknown_label", "did you mean zone?"),
    (request(selector={"zone": ["east", "wets"]}), "unknown_value", "did you mean west?"),
    (request(avoid={"name": "c"}), "unknown_value", "avoid: no target has name=c"),
    (request(prefer={"rack": "3"}), "unknown_value", "the targets have 1 and 2"),
    (request(group="g", spread_by="zones"), "unknown_label", "spread_by: "),
    (request(gang={"name": "g", "size": 2, "together_by": "rak"}), "unknown_label", "mean rack?"),
    (request(resources={"cpu": 17}), "never_fits", "more than 16, even when empty"),
    (request(selector={"zone": "east", "rack": "2"}), "never_fits", "none of the targets"),
]


@pytest.mark.parametrize(("message", "code", "words"), SLIPS)
def test_a_likely_slip_is_named_with_its_fix(box, message, code, words):
    send(box, message)
    assert slips(box)[0].code == code
    assert words in slips(box)[0].message


def test_a_pool_whose_targets_have_not_reported_is_given_the_benefit_of_the_doubt():
    for message, _, _ in SLIPS:
        if "overcommit" not in message:
            send(box := Sandbox(), message)
            assert slips(box) == [], message


@pytest.mark.parametrize(
    "message",
    [
        request(resources={"cpu": "1m", "memory": "4Mi", "disk": "10M", "fpga": 0}),
        request(resources=HOST, selector={"name": "a"}, prefer={"zone": "west"}),
        queue(quota={"cpu": 0, "memory": "1Ti"}, limit={"cpu": 1000}),
        target(headroom={"cpu": "100m", "nvidia.com/gpu": 4}, ceiling={"fpga": 2}),
        policy(overcommit={"licence": 0, "memory": 90}, default_resources={"licence": 1}),
    ],
)
def test_what_is_unusual_but_plausible_gets_no_warning(box, message):
    send(box, message)
    assert slips(box) == []


def test_a_gpu_is_not_taken_for_a_misspelt_cpu():
    assert (near_name("gpu", ["cpu"]), near_name("cup", ["cpu"])) == (None, "cpu")


@pytest.mark.parametrize(
    "large",
    [
        lambda box: box.report("c", {"cpu": 32}, requested={"cpu": 32}),
        lambda box: box.report("c", {"cpu": 32}, age_s=600),
        lambda box: box.report("c", {"cpu": 32}, healthy=False),
        lambda box: box.report("c", {"cpu": 1}, ceiling={"cpu": 32}, requested={"cpu": 20}),
        lambda box: box.send("target.configured", name="c"),
    ],
    ids=["full", "stale", "unhealthy", "scales up", "yet to report"],
)
def test_a_request_may_yet_fit_a_target_that_cannot_take_it_today(box, large):
    large(box)
    assert box.request("w", {"cpu": 20})["phase"] == "waiting"
    assert codes(box) == []


def test_a_request_never_fits_if_the_only_large_target_is_one_that_it_may_not_use(box):
    box.send("target.configured", name="c", taints=["special"])
    box.report("c", {"cpu": 32})
    box.send("pool.configured", overcommit={"cpu": 400})
    box.request("w", {"cpu": 20})
    assert codes(box) == ["never_fits"]


def test_a_request_never_fits_past_its_queues_whole_quota_unless_it_may_borrow(box):
    box.queue("top", quota={"cpu": 32}, limit={"cpu": 8})
    box.queue("team", parent="top", quota={"cpu": 2})
    box.request("firm", {"cpu": 4}, queue="team")
    box.request("huge", {"cpu": 9}, queue="team", preemptible=True)
    for name in ("borrows", "waits"):
        box.request(name, {"cpu": 5}, queue="team", preemptible=True)
    firm, huge = slips(box)
    assert "the whole quota of queue team is 2" in firm.message
    assert "the whole limit of queue top is 8" in huge.message


@pytest.mark.parametrize(
    ("gang", "limit", "words"),
    [
        ({"size": 3}, {}, "needs 3 places at once, and even empty targets have only 2;"),
        ({"size": 2, "together_by": "rack"}, {}, "have only 1 in any one rack"),
        ({"size": 2}, {"cpu": 15}, "gang g needs 20 cpu, and the whole limit"),
    ],
)
def test_a_gang_can_be_too_large_although_each_member_fits(box, gang, limit, words):
    box.queue("default", limit=limit)
    for n in range(gang["size"]):
        box.request(f"m{n}", {"cpu": 10}, gang={"name": "g"} | gang)
    [slip] = slips(box)
    assert (slip.name, slip.others, words in slip.message) == ("m0", gang["size"] - 1, True)


def test_counting_what_fits_heeds_a_quota_only_if_a_queue_is_given(box):
    box.queue("default", quota=ONE)
    for queue_name, expected in ((None, []), ("default", ["never_fits"])):
        asked = queries.FillRequest(resources={"cpu": 2}, queue=queue_name)
        assert [slip.code for slip in fill(index_of(box), asked).warnings] == expected


@pytest.mark.parametrize(("late_s", "expected"), [(600, ["slow_clock"]), (2, [])])
def test_a_report_that_was_old_on_arrival_is_told_from_one_that_grew_old(box, late_s, expected):
    box.report("c", HOST, age_s=600)
    stale = box.pool.targets["c"]
    box.pool.load_target(replace(stale, sent_ns=(stale.observed_at + late_s * 10**6) * 1000))
    assert codes(box) == expected


def test_warnings_are_merged_and_bounded(box):
    for n in range(3):
        box.request(f"same-{n}", {"cpu": n + 1, "memory": 4096})
    for n in range(limits.WARNINGS):
        box.request(f"other-{n}", {"memory": n + 1})
    found = slips(box)
    assert (found[0].name, found[0].others, len(found)) == ("same-0", 2, limits.WARNINGS)


def with_problems(box, *problems):
    index = index_of(box)
    found = find(index.pool, queries.FindRequest(problems=list(problems)), Waits(lambda: index))
    return {row.workload: (row.overdue, row.listed_twice) for row in found.workloads}


def test_overdue_workloads_and_those_that_two_targets_list_can_be_found(box):
    box.send("pool.configured", provision_timeout=10)
    for name in ("fine", "late", "twin"):
        box.request(name, ONE, selector={"name": "a"})
    box.report("a", HOST, ready=["fine", "twin"])
    box.report("b", HOST, ready=["twin"])
    box.wait(11)
    assert with_problems(box, "overdue") == {"late": (True, [])}
    assert with_problems(box, "listed_twice") == {"twin": (False, ["a", "b"])}

    box.report("a", HOST, ready=["fine", "twin", "late"])
    box.report("b", HOST)
    assert with_problems(box, "overdue", "listed_twice") == {}


def test_a_workload_that_has_moved_is_listed_twice_only_once_its_old_target_says_so_again(box):
    box.request("w", ONE, movable=True)
    box.report("a", HOST, ready=["w"])
    box.send("target.cordoned", name="a", drain=True)
    box.report("b", HOST, ready=["w"])
    assert with_problems(box, "listed_twice") == {}
    box.provisioner("provisioned", "w", target="b")
    assert with_problems(box, "listed_twice") == {}
    box.report("a", HOST, ready=["w"])
    assert with_problems(box, "listed_twice") == {"w": (False, ["a", "b"])}
