import msgspec
import pytest

from billet import PodSet, Rejected
from billet_services.dispatcher.batch_job import Job
from billet_services.dispatcher.requests import caveats_of, request_of
from tests.support.kubernetes import a_container, requiring, term

HOSTNAME = "kubernetes.io/hostname"
UID = "00000000-0000-0000-0000-000000000001"


def a_job(pod=None, *, labels=None, annotations=None, **spec):
    metadata = {"namespace": "vision", "name": "train", "uid": UID}
    metadata |= {"labels": labels or {}, "annotations": annotations or {}}
    template = {"spec": {"containers": [a_container(cpu="1")]} | (pod or {})}
    return msgspec.convert({"metadata": metadata, "spec": {"template": template} | spec}, Job)


def request(job):
    return request_of(job, "Vision", "hub-1", ["east", "west"])


def pods(pod=None, **spec):
    [one] = request(a_job(pod, **spec)).pods
    return one


def both(*terms):
    return {"matchExpressions": [each["matchExpressions"][0] for each in terms]}


def test_a_job_asks_for_its_pods_in_its_namespaces_queue_on_the_members():
    asked = request(a_job(parallelism=4, labels={"billet/queue": "speech"}))
    assert (asked.workload, asked.queue) == (f"vision/train/{UID}", "vision")
    assert asked.pods == [PodSet(count=4, resources={"cpu": "1"})]
    assert asked.selector == {"name": ["east", "west"]}


@pytest.mark.parametrize(("completions", "count"), [(None, 4), (2, 2), (9, 4), (0, 4)])
def test_it_asks_for_the_pods_that_run_at_once(completions, count):
    assert pods(parallelism=4, completions=completions).count == count


def test_a_limit_with_no_request_is_the_request():
    sized = {"requests": {"cpu": "2"}, "limits": {"cpu": "8", "nvidia.com/gpu": "8"}}
    pod = {
        "containers": [{"resources": sized}],
        "initContainers": [{"resources": {"limits": {"memory": "1Gi"}}, "restartPolicy": "Always"}],
    }
    assert pods(pod).resources == {"cpu": "2", "memory": "1Gi", "nvidia.com/gpu": "8"}


def test_a_whole_pods_limit_is_its_request_only_where_no_container_asks():
    pod = {"resources": {"limits": {"cpu": "8", "memory": "4Gi"}}}
    assert pods(pod).resources == {"cpu": "1", "memory": "4Gi"}


@pytest.mark.parametrize(
    ("pod", "selector", "caveat"),
    [
        ({"nodeSelector": {"model": "a100"}}, {"model": ["a100"]}, None),
        (requiring(term("model", "In", "t4", "a100")), {"model": ["t4", "a100"]}, None),
        (
            requiring(term("model", "In", "t4", "a100")) | {"nodeSelector": {"model": "a100"}},
            {"model": ["a100"]},
            None,
        ),
        (
            requiring(term("model", "In", "h100"), term("model", "In", "a100")),
            {"model": ["h100", "a100"]},
            None,
        ),
        (
            requiring(both(term("model", "In", "t4"), term("zone", "NotIn", "a"))),
            {"model": ["t4"]},
            "zone NotIn",
        ),
        (requiring(term("model", "In", "t4"), term("zone", "In", "a")), {}, "several labels"),
        (requiring(term("metadata.name", "In", "n1", field=True)), {}, "matchFields"),
        (requiring(term("m", "In", "a")) | {"nodeSelector": {"m": "b"}}, {}, "no node can match"),
        ({"nodeSelector": {HOSTNAME: "n1"}}, {HOSTNAME: ["n1"]}, "--node-label"),
        ({"nodeName": "n1"}, {}, "nodeName"),
        ({"volumes": [{"persistentVolumeClaim": {}}]}, {}, "persistent volumes"),
        ({"topologySpreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}]}, {}, None),
    ],
)
def test_the_selector_allows_every_node_that_the_template_does_and_says_what_it_left_out(
    pod, selector, caveat
):
    assert pods(pod).selector == selector
    said = caveats_of(a_job(pod))
    assert [caveat in each for each in said] == ([True] if caveat else [])


def test_tolerations_are_spelled_as_the_agent_reports_taints():
    tolerations = [
        {"key": "gpu", "operator": "Exists"},
        {"key": "team", "value": "ml", "effect": "NoSchedule"},
        {"key": "plain"},
        {"operator": "Exists", "effect": "PreferNoSchedule"},
    ]
    assert pods({"tolerations": tolerations}).tolerations == ["gpu=*", "plain", "team=ml"]
    assert pods({"tolerations": [{"operator": "Exists"}]}).tolerations == ["*"]


def test_a_setting_is_a_label_or_an_annotation_and_the_deadline_stands_in_for_a_duration():
    labels = {"billet/priority": "3", "billet/preemptible": "True", "billet/wait-timeout": "1h"}
    job = a_job(labels=labels, annotations={"billet/priority": " -5\n"}, activeDeadlineSeconds=60)
    asked = request(job)
    assert (asked.priority, asked.preemptible) == (-5, True)
    assert (asked.duration, asked.wait_timeout) == (60, "1h")
    assert (
        request(a_job(labels={"billet/duration": "2h"}, activeDeadlineSeconds=1)).duration == "2h"
    )


def test_a_deadline_of_years_is_no_duration():
    assert request(a_job(activeDeadlineSeconds=2**31 - 1)).duration is None


@pytest.mark.parametrize("key", ["priority", "preemptible", "duration", "wait-timeout"])
def test_a_bad_setting_is_named(key):
    with pytest.raises(Rejected, match=f"billet/{key}: .*'soon'"):
        request(a_job(annotations={f"billet/{key}": "soon"}))
