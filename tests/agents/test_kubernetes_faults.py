"""`billet agent kubernetes` with bad settings, and with replies that a real server rarely gives."""

import threading

import pytest

from tests.support.kubernetes import RUNNING, a_pod
from tests.support.kubernetes_api import a_cluster


@pytest.fixture
def cluster(tmp_path):
    with a_cluster(tmp_path) as cluster:
        yield cluster


def assert_not_current(seen, cause):
    assert (seen.code, seen.report["target"], seen.report["current"]) == (1, "east", False)
    assert not any(seen.report[part] for part in ("capacity", "requested", "ready"))
    assert cause in seen.errors


@pytest.mark.parametrize(
    ("second_page", "cause"),
    [
        ((410, {"message": "The provided continue parameter is too old"}), "too old"),
        ((200, b'{"items": [{"metadata"'), "no Kubernetes reply"),
        ((200, {"kind": "Status"}), "no Kubernetes reply"),
        ((502, b"<html>\x1b[2J"), r"\x1b[2J"),
    ],
)
def test_a_list_that_fails_halfway_shows_nothing(cluster, second_page, cause):
    first_page = 200, {"items": [a_pod("p", cpu="1")], "metadata": {"continue": "next"}}
    cluster.pods = lambda request: second_page if "continue" in request.query else first_page
    assert_not_current(cluster.look(), cause)


@pytest.mark.parametrize("preset", [(), ("--preset", "aro-hcp")])
def test_an_api_that_the_cluster_does_not_have_hides_nothing(cluster, preset):
    seen = cluster.look(*preset)
    assert (seen.code, seen.report["current"], seen.report["capacity"]["cpu"]) == (0, True, "4")
    assert ("no HostedControlPlane API" in seen.errors) == bool(preset)


def test_a_call_that_hangs_ends_at_its_timeout(cluster):
    done = threading.Event()
    cluster.pods = lambda _request: (200, done.wait())
    try:
        assert_not_current(cluster.look("--timeout", "300ms"), "took over 0.3 s")
    finally:
        done.set()


def test_a_report_past_the_message_limit_is_not_current_and_the_error_names_the_limit(cluster):
    pods = [a_pod("p", workload=f"{n:0500}", node="n1", status=RUNNING) for n in range(1100)]
    cluster.pods = lambda _request: (200, {"items": pods})
    assert_not_current(cluster.look(), "limit of 512 KiB")
    del pods[1000:]
    assert len(cluster.look().report["ready"]) == 1000


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--kubeconfig", "absent"], "no kubeconfig at 'absent'"),
        (["--context", "prod"], "no context 'prod'; pass --context with one of ['test']"),
        (["--group-max", "a=3"], "go together"),
        (["--group-label", "g", "--group-max", "a=many"], "whole number"),
        (
            ["--group-label", "g", "--group-max", "a=1", "--group-node", "b:cpu=1"],
            "its --group-max",
        ),
        (["--group-node", "a:memory=16GB"], "16Gi"),
        (["--group-node", "a"], "gpu:cpu=8"),
        (["--node-label", "rack=7"], "no label's key"),
        ([f"--node-label=key-{n}" for n in range(65)], "up to 64 labels"),
        (["--no-nodes", "--node-label", "rack"], "leave it out"),
        (["--group-node-label", "model=a100"], "gpu:model=a100"),
        (["--group-node-label", "gpu:model=a100"], "its --group-max"),
        (["--group-node-taint", "gpu:a=b:Never"], "gpu:dedicated=ml"),
        (["--group-node-taint", "gpu:a"], "its --group-max"),
        (["--interval", "0"], "more than 0"),
        (["--label", "\x1b=a"], "printable"),
        (["--probes", "--once"], "keeps running"),
        (["--probe-namespace", "x"], "need --probes"),
    ],
)
def test_a_bad_setting_is_refused_before_any_call(cluster, arguments, cause):
    seen = cluster.look(*arguments)
    assert (seen.code, cluster.tokens) == (2, set())
    assert cause in seen.errors


def test_the_sizes_stated_for_one_group_add_up(cluster):
    group = ("--group-label", "g", "--group-max", "new=2")
    seen = cluster.look(*group, "--group-node", "new:a.io/x=1", "--group-node", "new:a.io/y=3")
    assert seen.report["ceiling"].items() >= {"a.io/x": "2", "a.io/y": "6"}.items()
