import json
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from billet import (
    CapacityReported,
    Gang,
    NodeGroup,
    PodSet,
    PoolConfigured,
    TargetConfigured,
    WorkloadRequested,
)
from billet_services.cli.errors import BadInput
from billet_services.cli.files.messages import read_files

YAML = """\
type: target.configured
name: pve-1
labels:
  site: Malmö
---
type: capacity.reported
target: PVE-1
observed_at: 2030-01-01T10:00:00Z
capacity: {cpu: 16}
"""
NOON = datetime(2030, 1, 1, 10, tzinfo=UTC)
MESSAGES = [
    (TargetConfigured(name="pve-1", labels={"site": "Malmö"}), None),
    (CapacityReported(observed_at=NOON, capacity={"cpu": "16"}), "pve-1"),
]
OBJECTS = [
    {"type": "target.configured", "name": "pve-1", "labels": {"site": "Malmö"}},
    {
        "type": "capacity.reported",
        "target": "pve-1",
        "observed_at": "2030-01-01T10:00:00Z",
        "capacity": {"cpu": 16},
    },
]
LINES = [json.dumps(one, ensure_ascii=False) for one in OBJECTS]
REQUEST = "type: workload.requested\nworkload: a\n"
REPORT = "type: capacity.reported\ntarget: a\n"
DEVICES = REPORT + "devices:\n  gpu:\n    0: 0.4\n    1:\n"
NODES = (
    REPORT
    + "node_groups:\n  - name: a\n    can_add: 2\n    nodes:\n      n1: {gpu: 6}\n      n2:\n"
)

FORMATS = {
    "yaml": YAML,
    "comments and empty documents": f"# fleet\n---\n---\n{YAML}...\n---\n# end\n",
    "a yaml list": "".join(f"- {line}\n" for line in LINES),
    "json between dashes": "\n---\n".join(LINES),
    "an unquoted time with spaces": YAML.replace("T10:00:00Z", " 12:00:00 +02:00"),
    "json lines": "\n\n".join(LINES),
    "json lines with comments": f"# fleet\n{LINES[0]}\n// next\n{LINES[1]}\n",
    "json lines joined by cat": f"{LINES[0]}\n\ufeff{LINES[1]}\n",
    "a json array indented by tabs": json.dumps(OBJECTS, indent="\t"),
    "json objects as jq prints them": "\n".join(json.dumps(one, indent=2) for one in OBJECTS),
    "json with trailing commas": f"[{LINES[0][:-1]},}},\n{LINES[1]},]",
    "a json array with comments": f"[\n// one\n{LINES[0]},\n// two\n{LINES[1]}\n]",
    "yaml joined by cat": YAML.replace("---", "\ufeff---"),
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content):
        (tmp_path / "f").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_files(["f"], "default")

    return read


@pytest.mark.parametrize("form", FORMATS)
def test_every_way_of_saving_a_file_gives_the_same_messages(read, form):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"):
        for newline in ("\n", "\r\n"):
            entries = read(FORMATS[form].replace("\n", newline).encode(encoding))
            assert [(entry.message, entry.target) for entry in entries] == MESSAGES


@pytest.mark.parametrize(
    "text",
    ["no", "on", "True", "1e3", "010", "1.10", "0x1f", "1_000", "12:30", "2030-01-01", ".inf"],
)
def test_a_scalar_stays_the_text_typed_where_text_is_wanted(read, text):
    [entry] = read(
        f"type: workload.requested\nworkload: {text}\ntolerations:\n- {text}\n"
        f"selector:\n  {text}: {text}\n  any:\n  - {text}\ngang:\n  name: {text}\n  size: 010\n"
    )
    assert entry.message == WorkloadRequested(
        workload=text,
        tolerations=[text],
        selector={text: text, "any": [text]},
        gang=Gang(name=text, size=10),
    )


def test_a_json_number_or_boolean_stays_as_typed_where_text_is_wanted(read):
    [entry] = read('{"type": "target.configured", "name": 101, "labels": {"v": 1.10, "x": true}}')
    assert entry.message == TargetConfigured(name="101", labels={"v": "1.10", "x": "true"})


def test_numbers_and_booleans_are_read_where_they_are_wanted(read):
    [entry] = read(
        "type: pool.configured\nin_quota_reclaim: yes\nactions: {preempt: off}\nmax_moves: 0\n"
        "overcommit: {cpu: 0, memory: 112.5}\nreport_ttl: 90\nstrategy: null\n"
    )
    assert entry.message == PoolConfigured(
        in_quota_reclaim=True,
        actions={"preempt": False},
        max_moves=0,
        overcommit={"cpu": 0, "memory": 112.5},
        report_ttl="90",
    )


def test_anchors_and_merges_work(read):
    first, second = read(
        "- &small\n  type: workload.requested\n  workload: a\n  resources: {cpu: 1}\n"
        "- workload: b\n  <<: *small\n"
    )
    assert second.message == msgspec.structs.replace(first.message, workload="b")
    assert (first.line, second.line) == (1, 5)


def test_an_anchor_lasts_for_the_whole_file_and_may_be_defined_again(read):
    sizes = ("&size {cpu: 1}", "*size", "&size {cpu: 2}", "*size")
    entries = read("---\n".join(f"{REQUEST}resources: {size}\n" for size in sizes))
    assert [entry.message.resources["cpu"] for entry in entries] == ["1", "1", "2", "2"]


def test_json_that_a_yaml_parser_would_refuse_or_change_is_read_as_json(read):
    metadata = {"note": "\U0001f600 a\x85b \x7f"}
    request = {"type": "workload.requested", "workload": "a", "metadata": metadata}
    for ensure_ascii in (True, False):
        [entry] = read(json.dumps([request], ensure_ascii=ensure_ascii))
        assert entry.message.metadata == metadata


def test_a_report_without_a_time_is_dated_when_it_is_sent(read):
    undated, dated = read(f"type: capacity.reported\ntarget: a\n---\n{LINES[1]}")
    later = datetime(2031, 1, 1, tzinfo=UTC)
    assert abs((undated.message.observed_at - datetime.now(UTC)).total_seconds()) < 60
    assert undated.dated(later).message.observed_at == later
    assert dated.dated(later).message.observed_at == NOON


BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 25)
)
ALIAS_CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 2000))
FAULTS = {
    "a duplicate key": (
        REQUEST + "workload: b\n",
        r"f:3: duplicate key 'workload', first on line 2",
    ),
    "a missing separator": (REQUEST * 2, r"f:3: duplicate key 'type'.*put `---`"),
    "a duplicate json key": (f'{LINES[0]}\n{{"a": 1, "a": 2}}', r"f:2: duplicate key 'a'"),
    "a tab": (REQUEST + "resources:\n\tcpu: 1\n", r"f:4: a tab"),
    "a no-break space": (REQUEST + "resources:\n\xa0\xa0cpu: 1\n", r"f:4: .*no-break space"),
    "a no-break space after a colon": ("type:\xa0pool.paused\npaused: no\n", r"f:1: .*no-break"),
    "a colon with no space": (REQUEST + "resources: {cpu:2}\n", r"f:3: 'cpu:2' has no value"),
    "a decimal comma": (REQUEST + "resources: {cpu: 1,5}\n", r"f:3: '5' has no value"),
    "a node twice in a group": (NODES + "      n1:\n", r"f:9: duplicate key 'n1', first on line 7"),
    "a node in two groups": (
        NODES + "  - name: b\n    nodes:\n      n1:\n    labels: {n1: x}\n",
        r"f:11: .*the node 'n1' is named twice",
    ),
    "a bad quantity on a node": (NODES + "      n3.eu: {memory: 1GB}\n", r"f:9: .*n3.eu.*1Gi"),
    "a node with no space after its colon": (NODES + "  - nodes: {n3:4}\n", r"f:9: 'n3:4' has no"),
    "devices as a list": (REPORT + "devices: {gpu: [0, 1]}\n", r"f:3: .*write it like devices: {"),
    "pods as a number": (REQUEST + "pods: 4\n", r"f:3: .*write it like pods: \[{count"),
    "a share over 1": (DEVICES + "    2: 40\n", r"f:7: .*more than a whole device"),
    "a decimal comma in a share": (REPORT + "devices: {gpu: {0: 0,4}}\n", r"f:3: '4' has no value"),
    "a typo in a pod set": (
        REQUEST + "pods:\n  - count: 1\n  - count: 2\n    resorces: {}\n",
        r"f:6: .*did you mean resources",
    ),
    "a bad quantity": (f"{YAML}---\n{REQUEST}resources:\n  memory: 16GB\n", r"f:13: .*16Gi"),
    "a typo": (REQUEST + "\npriorty: 1\n", r"f:4: .*did you mean priority"),
    "an unknown type": ("type: workload.request\n", r"f:1: .*did you mean workload.requested"),
    "no type": ("workload: a\n", r"f:1: this message has no `type`"),
    "no target": ("type: capacity.reported\n", r"f:1: .*add `target: NAME`"),
    "a time with no offset": (YAML.replace("00Z", "00"), r"f:8: observed_at: .*offset"),
    "broken json": (f'{LINES[0]}\n{LINES[1]}\n{{"a" 1}}\n', r"f:3: this is not JSON"),
    "a json line cut short": (f"{LINES[0][:-1]}\n{LINES[1]}\n", r"f:1: .*not closed; add its `}`"),
    "a json array cut short": (f"[{LINES[0]},\n{LINES[1]}", r"f:2: .*needs a `,` or `]`"),
    "json with a lost quote": ('{"type": "pool.paused", paused"}', r"f:1: this is not JSON"),
    "a quoted number": (REQUEST + 'priority: "1"\n', r"f:3: priority"),
    "a code fence": (f"```yaml\n{REQUEST}```\n", r"f:1: .*code fence"),
    "a merge of text": (REQUEST + "<<: x\n", r"f:3: `<<` merges maps only"),
    "a later array item": (json.dumps([OBJECTS[0], {}], indent=1), r"f:9: .*no `type`"),
    "plain text": ("hello\n", r"f:1: a message is a map"),
    "text that begins as a json number": ("1st\n", r"f:1: .*this is '1st'"),
    "text before json": (f"null\n{LINES[0]}\n", r"this is not YAML"),
    "a python tag": ("type: !!python/name:len ''\n", r"f:1: the tag"),
    "a template": (REQUEST + "group: {{ name }}\n", r"f:3: "),
    "latin-1": (YAML.encode("latin-1"), r"f:4: .*save the file as UTF-8"),
    "a control character": (REQUEST + "group: \x1b[1m\n", r"f:3: .*control character"),
    "half a surrogate": (
        r'{"type": "workload.deleted", "workload": "\ud800"}',
        r"f:1: .*surrogate",
    ),
    "an alias bomb": (BOMB, r"aliases expand"),
    "an alias of itself": ("a: &a [*a]\n", r"f:1: the alias"),
    "a chain of aliases": (ALIAS_CHAIN, r"nested over 32"),
    "deep yaml": ("a: " + "[" * 100_000, r"f:1: .*nested over 32"),
    "deep yaml that is closed": ("a: " + "[" * 500 + "]" * 500, r"f:1: .*nested over 32"),
    "deep json": ("[" * 100_000, r"f:1: .*nested over 32"),
    "a huge number": (REQUEST + f"priority: {'9' * 10_000}\n", r"f:3: priority"),
    "nothing": ("# nothing\n---\n", r"f holds no message"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_with_its_line(read, fault):
    content, expected = FAULTS[fault]
    with pytest.raises(BadInput, match=expected):
        read(content)


def test_devices_may_be_bare_numbers_and_one_with_nothing_after_it_is_idle(read):
    details = "ready: [7]\ndetails: {7: {devices: {gpu: [0, 01]}}}\n"
    report = read(DEVICES + details)[0].message
    assert report.devices == {"gpu": {"0": "0.4", "1": 0}}
    assert report.details["7"].devices == {"gpu": ["0", "01"]}


@pytest.mark.parametrize(
    "nodes", ["\n      n1:\n      2:", "{n1: , 2: }", "{n1, 2}", "{n1: ~, 2: ~}"]
)
def test_a_node_with_nothing_after_it_is_empty(read, nodes):
    report = read(f"{REPORT}node_groups:\n  - name: 100\n    nodes: {nodes}\n")[0].message
    assert report.node_groups == [NodeGroup(name="100", nodes={"n1": None, "2": None})]


def test_a_misspelt_field_of_a_node_group_gets_a_warning(read, capsys):
    read(NODES + "    taint: [gpu]\n")
    assert "the unknown field 'node_groups.taint' is ignored" in capsys.readouterr().err


def test_a_pod_set_keeps_the_order_of_its_models_and_takes_numbers_as_text(read):
    request = read(REQUEST + "pods: [{count: 2, selector: {model: [t4, 4090, a100]}}]")[0].message
    assert request.pods == [PodSet(count=2, selector={"model": ["t4", "4090", "a100"]})]


def test_many_faults_are_listed_together_up_to_a_limit(read):
    with pytest.raises(BadInput) as raised:
        read("{}\n" * 1000)
    assert [line.split(":")[1] for line in raised.value.lines[:20]] == list(map(str, range(1, 21)))
    assert len(raised.value.lines) == 21


def test_a_file_that_cannot_be_opened_says_why(tmp_path):
    with pytest.raises(BadInput, match="No such file"):
        read_files([str(tmp_path / "missing")], "default")


PIECES = [*"{}[],:\"'\n\t &*!#-?|>\\", "a", "1", "<<", "---\n", ": ", "gang", "resources", "null"]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.sampled_from(["", REQUEST, LINES[0][:-1]]), st.lists(st.sampled_from(PIECES)))
def test_any_text_gives_messages_or_a_named_fault(tmp_path_factory, start, pieces):
    path = tmp_path_factory.getbasetemp() / "any-text"
    path.write_text(start + "".join(pieces))
    try:
        assert read_files([str(path)], "default")
    except BadInput as error:
        assert str(error).startswith(str(path))
