"""The pods that stand in for a probed workload, and the template that shapes them."""

from datetime import UTC, datetime

import msgspec
import pytest

from billet import WorkloadProbing
from billet.events import RequestedPods
from billet_services.agents.kubernetes.objects import Pod
from billet_services.agents.kubernetes.placeholders import Placeholders, Template, answer_of, usable
from billet_services.agents.kubernetes.selector import Selector
from billet_services.cli.agent.probe_template import read_template
from billet_services.cli.errors import BadInput
from tests.support.kubernetes import GATED, UNSCHEDULABLE

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
TEMPLATE = """\
# For the GPU pool
metadata:
  labels: {kueue.x-k8s.io/queue-name: default, spot: no}
spec:
  activeDeadlineSeconds: 60
  hostUsers: false
  nodeSelector: {version: 1.10, rack: 010}
  tolerations:
    - {key: gpu, value: true}
  containers:
    - image: mirror.test/pause
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: zone, operator: In, values: [1]}]
          - matchExpressions: [{key: spare, operator: Exists}]
---
"""


def a_probe(resources=None, metadata=None, pods=()):
    event = {"pool": "p", "time": datetime.now(UTC), "seq": 1, "attempt": 0, "phase": "probing"}
    event["pods"] = [RequestedPods(**one) for one in pods]
    return WorkloadProbing(
        **event, workload="w", target="t", resources=resources or {}, metadata=metadata or {}
    )


def test_it_asks_for_what_a_container_can_and_for_whole_devices():
    resources = {"cpu": "500m", "nvidia.com/gpu": "1500m", "pods": "9", "seats": "1", "memory": "0"}
    [pod] = Placeholders("us", "ns").manifests(a_probe(resources))
    [container] = pod["spec"]["containers"]
    asked = {"cpu": "500m", "nvidia.com/gpu": "2"}
    assert container["resources"] == {"requests": asked, "limits": asked}


@pytest.mark.parametrize(
    "content",
    [
        TEMPLATE.encode(),
        TEMPLATE.replace("\n", "\r\n").encode("utf-8-sig"),
        TEMPLATE.encode("utf-16"),
    ],
    ids=["clean", "from Notepad", "from PowerShell"],
)
def test_a_template_keeps_its_text_as_typed_and_stays_on_the_targets_nodes(tmp_path, content):
    (tmp_path / "pod.yaml").write_bytes(content)
    template = read_template(tmp_path / "pod.yaml")
    placeholders = Placeholders("us", "ns", Selector.parse("role=worker"), template)
    [pod] = placeholders.manifests(a_probe(metadata={"kueue.x-k8s.io/queue-name": "ml", "a": "b"}))
    spec = pod["spec"]
    assert pod["metadata"]["labels"] == {
        "kueue.x-k8s.io/queue-name": "ml",
        "spot": "no",
        "billet/probe": "us",
    }
    assert (spec["activeDeadlineSeconds"], spec["hostUsers"]) == (60, False)
    assert spec["nodeSelector"] == {"version": "1.10", "rack": "010"}
    assert spec["tolerations"] == [{"key": "gpu", "value": "true"}]
    assert spec["containers"][0]["image"] == "mirror.test/pause"
    terms = spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    assert [[each["key"] for each in term["matchExpressions"]] for term in terms] == [
        ["zone", "role"],
        ["spare", "role"],
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds 0 documents"),
        ("kind: Deployment", "is no Pod"),
        ("tolerations: []", "unknown field `tolerations`"),
        ("spec: {containers: pause}", "containers"),
        ("spec: {tolerations: all}", "tolerations"),
        ("spec: {affinity: {nodeAffinity: [1]}}", "nodeAffinity"),
        ("spec: {}\nspec: {}", "pod.yaml:2: duplicate key"),
    ],
)
def test_a_bad_template_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "pod.yaml").write_text(text)
    with pytest.raises(BadInput, match=cause):
        read_template(tmp_path / "pod.yaml")


def test_each_pod_gets_a_placeholder_with_its_size_its_selector_and_its_tolerations():
    workers = {
        "count": 2,
        "resources": {"nvidia.com/gpu": "8"},
        "selector": {"model": "a100", "zone": ["a", "b"]},
        "tolerations": ["dedicated=ml", "gpu"],
    }
    probe = a_probe({"nvidia.com/gpu": "16", "cpu": "9"}, pods=[workers, {"resources": {"cpu": 1}}])
    template = Template(spec={"tolerations": [{"key": "spot"}]})
    pods = list(Placeholders("us", "ns", Selector.parse("role=worker"), template).manifests(probe))

    assert len({pod["metadata"]["name"] for pod in pods}) == 3
    assert [pod["spec"]["containers"][0]["resources"]["requests"] for pod in pods] == [
        {"nvidia.com/gpu": "8"},
        {"nvidia.com/gpu": "8"},
        {"cpu": "1"},
    ]
    assert selected_by(pods[0]) == {"role": ("worker",), "model": ("a100",), "zone": ("a", "b")}
    assert pods[0]["spec"]["tolerations"] == [
        {"key": "spot"},
        {"key": "dedicated", "operator": "Equal", "value": "ml"},
        {"key": "gpu", "operator": "Equal", "value": ""},
    ]
    assert selected_by(pods[2]) == {"role": ("worker",)}
    assert pods[2]["spec"]["tolerations"] == [{"key": "spot"}]


def selected_by(pod):
    [term] = pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    return {each["key"]: each["values"] for each in term["matchExpressions"]}


def test_a_label_that_the_target_has_is_not_asked_of_its_nodes():
    placeholders = Placeholders("us", "ns", target_labels={"region": "eu", "model": "t4"})
    [pod] = placeholders.manifests(a_probe(pods=[{"selector": {"region": "eu", "model": "a100"}}]))
    assert selected_by(pod) == {"model": ("a100",)}


def made_for(probe, *states):
    """The probe's first placeholders, one in each of these states."""
    manifests = Placeholders("us", "ns").manifests(probe)
    return [msgspec.convert(m | state, Pod) for m, state in zip(manifests, states, strict=False)]


BOUND = {"spec": {"nodeName": "n1"}}


@pytest.mark.parametrize(
    ("states", "answer"),
    [
        ([BOUND, BOUND], "reserved"),
        ([BOUND], None),
        ([BOUND, {}], None),
        ([BOUND, {"status": UNSCHEDULABLE}], "unschedulable"),
        ([BOUND, {"spec": GATED}], "gated"),
        ([], None),
    ],
)
def test_a_probe_is_reserved_only_when_all_its_placeholders_are_bound(states, answer):
    assert answer_of(made_for(a_probe(pods=[{"count": 2}]), *states)) == answer


def test_a_later_probe_makes_only_the_placeholders_that_are_missing():
    probe = a_probe(pods=[{"count": 3}])
    kept = usable(made_for(probe, BOUND, {"status": {"phase": "Failed"}}), probe)
    missing = Placeholders("us", "ns").manifests(probe, existing=kept)
    assert [pod["metadata"]["annotations"]["billet/probe-pod"] for pod in missing] == ["2/3", "3/3"]


def test_placeholders_for_another_model_are_of_no_use():
    a100, t4 = (a_probe(pods=[{"selector": {"model": model}}]) for model in ("a100", "t4"))
    assert not usable(made_for(a100, BOUND), t4)


def test_a_placeholder_that_an_earlier_release_made_is_still_of_use():
    [pod] = made_for(a_probe({"cpu": "1"}), BOUND)
    assert pod.metadata.annotations == {
        "billet/probe-for": "w",
        "billet/probe-question": "03a59480525c025f0587",
    }
