import pytest

from tests.soak.life_cycles import judge

JOB, OTHER = "a-cpu-20", "b-cpu-5"


def state(kind, phase="placed", workload=JOB, **fields):
    entry = {"workload": workload, "seq": 1, "phase": phase, "attempt": 1, "target": "t0"}
    return {"kind": kind} | entry | fields


def call(name, workload=JOB):
    return {"kind": "call", "name": name, "workload": workload}


def error(type, at):
    return {"kind": "error", "type": type, "at": at}


SOUND = [call("place"), state("answer"), state("event"), state("created"), error("Unavailable", 15)]
RUNNING = {JOB: state("stored", "running")}


@pytest.mark.parametrize(
    ("more", "stored", "broken"),
    [
        ([], RUNNING, None),
        ([], {}, judge.LOST_REQUEST),
        ([], {JOB: state("stored", "running", target="t1")}, judge.LOST_REQUEST),
        ([call("place", OTHER)], RUNNING, judge.LOST_REQUEST),
        ([{"kind": "destroyed", "workload": JOB}, call("release")], RUNNING, judge.LOST_REQUEST),
        ([call("place", OTHER)], RUNNING | {OTHER: {"phase": "waiting"}}, judge.LEFT_WAITING),
        ([state("event", workload=OTHER, seq=2)], RUNNING, judge.OVERBOOKED),
        ([state("created")], RUNNING, judge.TWO_TARGETS),
        ([state("answer", seq=2)], RUNNING, judge.DISAGREEMENT),
        ([error("internal", 15)], RUNNING, judge.UNPROMISED_ERROR),
        ([error("Unavailable", 25)], RUNNING, judge.UNPROMISED_ERROR),
    ],
)
def test_the_judge_names_the_broken_promise(more, stored, broken):
    journal = SOUND + more
    outage = judge.Outage(10, 20, ("Unavailable",))
    found = [*judge.history(journal, outage), *judge.unrest(journal, stored)]
    assert [promise for promise, _ in found] == ([broken] if broken else [])
