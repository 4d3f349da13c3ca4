import re
from pathlib import Path

import numpy as np
import pytest

import billet_scheduling
from billet_scheduling.model.policy import Basis
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability
from tests.support.sandbox import Sandbox

NEEDS = {"cpu": 2000, "gpu": 1000}


@pytest.fixture(params=["as it is", "in a trial"])
def room(request):
    box = Sandbox()
    box.send("target.configured", name="unchecked", overcommit={"cpu": 0})
    box.report("exact", {"cpu": 2, "gpu": 1})
    box.report("grows", {"cpu": 1, "gpu": 4}, ceiling={"cpu": 7})
    box.report("no-gpu", {"cpu": 8})
    box.report("overfull", {"cpu": 8, "gpu": 1}, usage={"cpu": 9})
    box.report("unchecked", {"gpu": 2})
    box.agenda.refresh()
    return Availability(box.agenda.index, include_releasing=request.param == "in a trial")


@pytest.mark.parametrize(
    ("basis", "fitting"),
    [(Basis.CURRENT, ["exact", "unchecked"]), (Basis.CEILING, ["exact", "grows", "unchecked"])],
)
def test_the_test_of_all_targets_agrees_with_that_of_each(room, basis, fitting):
    names = room.targets.names
    assert [
        names[row] for row in np.flatnonzero(fit.fits(room, NEEDS, (), room.targets.open, basis))
    ] == fitting
    assert [name for name in names if not fit.shortfall(room, name, NEEDS, basis)] == fitting


def test_the_scarcest_checked_resource_says_how_many_copies_fit(room):
    assert fit.copies(room, NEEDS, most=10).tolist() == [1, 3, 0, 0, 2]
    assert fit.copies_on(room, "grows", NEEDS) == {"cpu": 3, "gpu": 4}
    assert fit.copies_on(room, "unchecked", NEEDS) == {"gpu": 2}


def test_a_size_of_nothing_fits_even_a_target_that_is_overfull(room):
    assert fit.fits(room, {}, (), room.targets.open).all()


def test_only_fit_its_estimates_and_the_ranking_read_what_is_available():
    package = Path(billet_scheduling.__file__).parent
    readers = {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        if re.search(r"\.(available|amount|table)\(|\.columns\.|\.accounts\b", path.read_text())
    }
    sources = {"state/capacity.py", "index/targets.py", "select/availability.py"}
    sources |= {"index/shared_room.py", "index/stores.py"}
    others = {name for name in readers - sources if not name.startswith("select/ranking/")}
    assert others == {
        "select/fit.py",
        "select/estimates.py",
        "select/failover/bound.py",
        "select/failover/room_by_case.py",
        "select/rebalancing/loads.py",
    }


def overcommitted(**policy):
    box = Sandbox(overcommit={"cpu": 400}, **policy)
    box.report("small", {"cpu": 4})
    return box


def test_overcommit_lets_workloads_share_a_target_but_lets_none_exceed_it():
    box = overcommitted()
    too_large = box.request("too-large", {"cpu": 5})
    assert too_large["detail"] == {"insufficient:cpu": 1}
    assert "real capacity, which is 4, on small" in too_large["message"]
    assert [box.request(f"w{n}", {"cpu": 4})["phase"] for n in range(4)] == ["placed"] * 4


def test_with_an_overcommit_of_0_any_size_fits():
    box = overcommitted()
    box.send("target.configured", name="small", overcommit={"cpu": 0})
    assert box.request("w", {"cpu": 50})["phase"] == "placed"


def test_a_workload_is_placed_once_the_real_capacity_or_the_ceiling_holds_it():
    box = overcommitted()
    box.request("now", {"cpu": 5})
    box.request("later", {"cpu": 7})
    box.report("small", {"cpu": 5}, ceiling={"cpu": 7})
    placed = {event["workload"]: event["needs_scale_up"] for event in box.seen("workload.placed")}
    assert placed == {"now": False, "later": True}


def test_a_workload_that_is_too_large_evicts_nobody_is_not_guarded_and_starts_no_gang():
    box = overcommitted(starvation_after="1s")
    for n in range(3):
        box.adopt(f"low{n}", "small", {"cpu": 4})
    box.request("alone", {"cpu": 5}, priority=1)
    for n in range(2):
        box.request(f"member{n}", {"cpu": 5}, priority=1, gang={"name": "g", "size": 2})
    box.wait(5)
    assert not box.victims()
    assert not box.seen("workload.nominated")
