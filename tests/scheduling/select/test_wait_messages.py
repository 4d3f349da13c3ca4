"""A wait's message names what stands in the way, and says what to do next."""

import pytest

from billet_scheduling.select.filters import FILTERS
from tests.scheduling.views.test_arrivals_and_drains import drain
from tests.scheduling.views.test_views import why
from tests.support.sandbox import Sandbox

ROOM, ONE = {"cpu": 8}, {"cpu": 1}


@pytest.fixture
def box():
    box = Sandbox()
    box.report("a", ROOM, labels={"zone": "x", "rack": "1"})
    box.report("b", ROOM, labels={"zone": "y", "rack": "2"})
    return box


def test_every_filter_has_advice():
    assert [one.cause for one in FILTERS if not one.advice] == []


@pytest.mark.parametrize(
    ("fields", "cause", "words"),
    [
        (
            {"selector": {"zone": ["p", "q"]}},
            "selector",
            "asked for zone=p or q, found zone=x and y",
        ),
        ({"selector": {"zoen": "x"}}, "selector", "asked for zoen=x, found no label zoen"),
        ({"selector": {"zone": "x", "rack": "2"}}, "selector", "rack=1; asked for zone=x, found"),
        ({"avoid": {"zone": ["x", "y", "z"]}}, "selector", "(it avoids zone=x and y)"),
        ({"group": "g", "spread_by": "row"}, "spread", "its spread_by needs row"),
        (
            {"gang": {"name": "g", "size": 1, "together_by": "row"}},
            "spread",
            "together_by needs row",
        ),
    ],
)
def test_a_cause_names_the_labels_at_fault_and_keeps_its_code(box, fields, cause, words):
    answer = box.request("w", ONE, **fields)
    assert (answer["reason"], answer["detail"]) == ("no_eligible_target", {cause: 2})
    assert words in answer["message"]
    assert ". To place it, " in answer["message"]


def test_each_target_is_told_its_own_label(box):
    box.request("w", ONE, selector={"zone": "z"})
    found = [verdict.why for verdict in why(box, "w").targets]
    assert found == ["asked for zone=z, found zone=x", "asked for zone=z, found zone=y"]


def test_a_group_at_its_limit_and_a_taint_are_named(box):
    box.send("target.configured", name="b", taints=["gpu", "spot"])
    fields = {"group": "db", "max_per_domain": 1, "tolerations": ["spot"]}
    box.request("first", ONE, **fields)
    message = box.request("second", ONE, **fields)["message"]
    assert "1 tainted (it does not tolerate gpu)" in message
    assert "(group db may have only 1 per target). To place it, raise its max_per_domain" in message


def test_the_target_that_may_still_have_an_id_is_named(box):
    box.request("w", ONE, selector={"zone": "x"})
    box.send("workload.deleted", workload="w")
    message = box.request("w", ONE, selector={"zone": "x"})["message"]
    assert "earlier workload with this ID (a). To place it, delete the earlier one" in message


def test_a_gang_says_how_many_places_were_found(box):
    for name in "pqr":
        answer = box.request(name, {"cpu": 5}, gang={"name": "g", "size": 3})
    assert "needs 3 places at once, and only 2 could be found; for the next:" in answer["message"]


def test_waiting_is_advised_only_where_it_can_help(box):
    box.queue("default", limit={"cpu": 20})
    for name in "pq":
        box.request(name, {"cpu": 7})
    assert box.request("r", {"cpu": 2})["message"].endswith("free some room or add a target")
    assert "To place it, release another" in box.request("s", {"cpu": 7})["message"]
    assert "To place it, ask for less" in box.request("t", {"cpu": 21})["message"]


def test_a_drain_does_not_advise_uncordoning_its_own_target():
    box = Sandbox()
    box.hosts(a=ROOM)
    box.request("w", ONE, movable=True)
    box.send("target.cordoned", name="a", drain=True)
    assert drain(box).staying[0].why.startswith("the pool has no other targets. To move it, add")


def test_explain_says_when_the_real_capacity_is_what_is_too_small():
    box = Sandbox(overcommit={"cpu": 400})
    box.hosts(a=ROOM)
    box.request("w", {"cpu": 12})
    [verdict] = why(box, "w").targets
    assert (verdict.causes, verdict.free) == (["insufficient:cpu"], {"cpu": 32})
    assert verdict.why.startswith("it really has 8 cpu")


def test_a_message_stays_short_however_many_and_long_the_labels_are():
    box, labels = Sandbox(), [f"{n}".rjust(200, "l") for n in range(60)]
    for n in range(30):
        box.report(f"t{n}", ROOM, labels=dict.fromkeys(labels, f"{n}".rjust(200, "v")))
    selector = {label: [f"{n}".rjust(200, "w") for n in range(30)] for label in labels}
    message = box.request("w", ONE, selector=selector)["message"]
    assert "and 26 more" in message
    assert len(message) < 2000
