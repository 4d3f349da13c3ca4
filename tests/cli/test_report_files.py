import copy
import json

import pytest
import yaml
from click.testing import CliRunner

from billet_services.cli import main

RESOURCE = yaml.safe_load("""
apiVersion: mgmtagent.aro-hcp.azure.com/v1alpha1
kind: CapacityReport
metadata: {name: cluster, creationTimestamp: null}
status:
  conditions:
  - {type: Other, status: "False"}
  - {type: ReportCurrent, status: "True", lastTransitionTime: "2030-01-01T09:00:00Z"}
  lastReportedAt: "2030-01-01T10:00:00Z"
  nodes:
  - {sku: large, ready: 3, allocatable: {cpu: 47500m, memory: 192Gi, example.com/nic: "21"}}
  - {sku: small, ready: 2, allocatable: {cpu: "8", memory: 67108864Ki}}
  - {sku: scaled-to-zero, ready: 0}
  requested: {cpu: "12", example.com/nic: "3"}
  usage: {cpu: 812345678n}
  hostedControlPlanes: {readyResourceIDs: [/hcp/One], notReadyResourceIDs: [/hcp/two]}
""")
REPORT = {
    "type": "capacity.reported",
    "target": "mgmt-1",
    "observed_at": "2030-01-01T10:00:00Z",
    "capacity": {"cpu": "55500m", "memory": "256Gi", "example.com/nic": "21"},
    "requested": {"cpu": "12", "example.com/nic": "3"},
    "usage": {"cpu": "812345678n"},
    "ready": ["/hcp/One"],
    "not_ready": ["/hcp/two"],
}


def dry_run(value, write=yaml.safe_dump):
    return CliRunner().invoke(
        main, ["report", "MGMT-1", "-f", "-", "--dry-run"], input=write(value)
    )


def without(mapping, *names):
    return {name: value for name, value in mapping.items() if name not in names}


@pytest.mark.parametrize("write", [yaml.safe_dump, json.dumps])
@pytest.mark.parametrize(
    "value",
    [
        REPORT,
        without(REPORT, "type", "target"),
        RESOURCE,
        {"apiVersion": "v1", "kind": "List", "items": [RESOURCE]},
        {"kind": "CapacityReportList", "items": [without(RESOURCE, "kind")]},
    ],
)
def test_each_kind_of_file_gives_the_same_report(value, write):
    assert json.loads(dry_run(value, write).stdout) == REPORT


@pytest.mark.parametrize("status", ["False", "Unknown"])
def test_a_failed_collection_sends_no_figures_and_is_dated_by_the_failure(status):
    failed = copy.deepcopy(RESOURCE)
    failed["status"]["conditions"][1].update(
        status=status, lastTransitionTime="2030-01-01T11:00:00Z"
    )
    sent = json.loads(dry_run(failed).stdout)
    assert without(sent, "type", "target") == {
        "observed_at": "2030-01-01T11:00:00Z",
        "current": False,
    }


def test_a_quoted_time_with_nanoseconds_is_rounded_and_not_cut():
    resource = RESOURCE | {"status": {"lastReportedAt": "2030-01-01T10:00:00.123456789Z"}}
    sent = json.loads(dry_run(resource, json.dumps).stdout)
    assert sent["observed_at"] == "2030-01-01T10:00:00.123457Z"


def test_a_resource_with_no_status_yet_is_not_current():
    assert json.loads(dry_run(without(RESOURCE, "status")).stdout)["current"] is False


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"kind": "List", "items": []}, "holds 0 items"),
        ({"kind": "List", "items": [RESOURCE, RESOURCE]}, "holds 2 items"),
        ({"apiVersion": "v1", "kind": "Node"}, "this is a 'Node'"),
        ({"cpu": 4}, "none of a report's fields"),
        (REPORT | {"target": "mgmt-2"}, "the report of 'mgmt-2'"),
        (RESOURCE | {"status": {"nodes": 3}}, "status.nodes"),
    ],
)
def test_what_is_not_this_targets_one_report_is_refused(value, cause):
    result = dry_run(value)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_an_unknown_field_of_a_report_is_ignored_with_a_warning():
    result = dry_run(REPORT | {"celing": {"cpu": 99}})
    assert json.loads(result.stdout) == REPORT
    assert "'celing' is ignored" in result.stderr


def from_flags(flags):
    return CliRunner().invoke(main, ["report", "a", "--dry-run", *flags.split()])


def test_flags_state_devices_and_their_totals_follow():
    flags = "--capacity cpu=8 --devices gpu=2 --device gpu 1 0.4 --device nic eth0 0 --label m=t4"
    report = json.loads(from_flags(f"{flags} --ready job").stdout)
    assert report["devices"] == {"gpu": {"0": "0", "1": "0.4"}, "nic": {"eth0": "0"}}
    assert report["capacity"] == {"cpu": "8", "gpu": "2", "nic": "1"}
    assert (report["requested"], report["labels"]) == ({"gpu": "400m"}, {"m": "t4"})
    assert report["ready"] == ["job"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "give -f FILE, or"),
        ("-f - --devices gpu=2", "all of it in the file, or all with flags"),
        ("--devices gpu=0,1", "is not a count from 1 to 256"),
        ("--devices gpu=2 --device gpu 2 0", "named from 0"),
        ("--device gpu 0 0 --device gpu 0 1", "is named twice"),
        ("--device gpu 0 40", "give a share from 0 to 1"),
        ("--device gpu 0 half", "--device: 'half' is not a quantity"),
    ],
)
def test_a_fault_in_the_flags_is_named_with_its_fix(flags, words):
    result = from_flags(flags)
    assert (result.exit_code, words in result.stderr) == (2, True), result.stderr
