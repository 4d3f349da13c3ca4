"""The checks that no planted bug reaches, on histories written out."""

import pytest

from tests.soak import checker
from tests.soak.client import Client, Record, SentMessage
from tests.soak.world import Guest, World
from tests.support.wire import timestamp

NOTHING = {"cpu": 0, "memory": 0}


def broken_in(record, size_of=None):
    audit = checker.Audit(record, size_of)
    audit.advance()
    return [promise for promise, _ in audit.violations]


def an_event(seq, kind, **fields):
    return {"seq": seq, "type": kind, "time": timestamp(), **fields}


def take_report(record, seq, *, capacity=NOTHING, age_s=0):
    body = {"observed_at": timestamp(age_s), "capacity": capacity, "requested": NOTHING}
    body |= {"ready": [], "not_ready": [], "counted": {}}
    record.sent_messages[f"r{seq}"] = SentMessage(f"r{seq}", "billet.v1.report.p.t0", body)
    record.hear(an_event(seq, "capacity.updated", ref=f"r{seq}", target="t0", available=capacity))


def test_an_event_may_come_twice_but_its_seq_names_no_other():
    record, event = Record("p"), an_event(1, "input.accepted")
    record.hear(event)
    record.hear(dict(event))
    assert broken_in(record) == []
    record.hear(event | {"type": "config.applied"})
    assert broken_in(record) == [checker.REUSED_SEQ]


def test_a_report_that_is_taken_after_a_newer_one_is_found():
    record = Record("p")
    take_report(record, 1)
    take_report(record, 2, age_s=5)
    assert broken_in(record) == [checker.OLD_REPORT]


def test_a_workload_that_runs_elsewhere_is_found():
    world = World(Client([]), "p", seed=1)
    world.orders["w0"].is_wanted = True
    world.guests["w0"] = Guest(attempt=1, target="t0", ready_at=0)
    for target, is_adrift in (("t0", False), ("t1", True)):
        found = checker.unrest(world, {"w0": {"phase": "running", "target": target}})
        assert (checker.ADRIFT in dict(found)) == is_adrift


@pytest.mark.parametrize(("placed", "broken"), [("first", []), ("second", [checker.OVERBOOKED])])
def test_a_nominee_keeps_its_turn_when_it_is_answered_again(placed, broken):
    record, size = Record("p"), {"cpu": 1, "memory": 0}
    take_report(record, 1, capacity=size)
    history = [("first", "nominated"), ("second", "nominated"), ("first", "nominated")]
    for seq, (workload, phase) in enumerate([*history, (placed, "placed")], 2):
        fields = {"workload": workload, "phase": phase, "attempt": int(phase == "placed")}
        record.hear(an_event(seq, f"workload.{phase}", target="t0", **fields))
    assert broken_in(record, lambda _: size) == broken
