from datetime import UTC, datetime

from billet_services.agents.kubernetes.objects import Metadata
from billet_services.dispatcher.batch_job import Job

NOW = datetime(2030, 1, 1, 12, tzinfo=UTC)
EARLY, LATE = "2030-01-01T10:00:00Z", "2030-01-01T11:00:00Z"


def job(*conditions, **status):
    stated = [{"type": kind, "status": "True", "lastTransitionTime": EARLY} for kind in conditions]
    return Job(Metadata(), status=status | {"conditions": stated})


def after(hub, copy):
    return Job(Metadata(), status=hub.status | (hub.status_following(copy, NOW) or {}))


def true_conditions(job):
    return [each["type"] for each in job.status["conditions"] if each["status"] == "True"]


def test_a_second_copy_lowers_no_counter_and_keeps_the_start_time():
    first = after(job(), job(startTime=EARLY, succeeded=3, failed=1, active=2))
    waiting = after(first, None)
    assert (waiting.status["active"], true_conditions(waiting)) == (None, ["Suspended"])
    second = after(waiting, job(startTime=LATE, succeeded=1, failed=2, active=4))
    expected = {"startTime": EARLY, "succeeded": 3, "failed": 2, "active": 4}
    assert second.status.items() >= expected.items()
    assert true_conditions(second) == []


def test_a_copy_that_is_only_about_to_fail_does_not_bind_the_hub_to_fail():
    assert true_conditions(after(job(), job("FailureTarget", startTime=EARLY))) == []


def test_an_end_has_the_condition_that_must_precede_it_and_no_pods():
    ended = after(job(active=2), job("Failed", startTime=EARLY, terminating=1))
    assert true_conditions(ended) == ["FailureTarget", "Failed"]
    assert not ended.status["active"]
    assert not ended.status.get("terminating")


def test_it_never_completes_before_it_started_whatever_the_members_clocks():
    copy = job("Complete", startTime=EARLY, completionTime=EARLY)
    assert after(job(startTime=LATE), copy).status["completionTime"] == LATE


def test_a_status_that_is_current_is_not_written_again():
    for copy in (None, job(startTime=EARLY, active=1, ready=0), job("Complete", startTime=EARLY)):
        assert after(job(), copy).status_following(copy, NOW.replace(year=2031)) is None
