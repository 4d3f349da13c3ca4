"""The pod that stands in for a probed workload, and the template that shapes it."""

from datetime import UTC, datetime

import pytest

from billet import WorkloadProbing
from billet_services.agents.kubernetes.placeholders import Placeholders
from billet_services.agents.kubernetes.selector import Selector
from billet_services.cli.agent.probe_template import read_template
from billet_services.cli.errors import BadInput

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


def a_probe(resources=None, metadata=None):
    event = {"pool": "p", "time": datetime.now(UTC), "seq": 1, "attempt": 0, "phase": "probing"}
    return WorkloadProbing(
        **event, workload="w", target="t", resources=resources or {}, metadata=metadata or {}
    )


def test_it_asks_for_what_a_container_can_and_for_whole_devices():
    resources = {"cpu": "500m", "nvidia.com/gpu": "1500m", "pods": "9", "seats": "1", "memory": "0"}
    [container] = Placeholders("us", "ns").manifest(a_probe(resources))["spec"]["containers"]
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
    pod = placeholders.manifest(a_probe(metadata={"kueue.x-k8s.io/queue-name": "ml", "a": "b"}))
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
        ("spec: {affinity: {nodeAffinity: [1]}}", "nodeAffinity"),
        ("spec: {}\nspec: {}", "pod.yaml:2: duplicate key"),
    ],
)
def test_a_bad_template_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "pod.yaml").write_text(text)
    with pytest.raises(BadInput, match=cause):
        read_template(tmp_path / "pod.yaml")
