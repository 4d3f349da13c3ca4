import json
import re

import pytest

import billet
from billet.questions import Questions
from tests.support.servers import free_port

POLICY = "type: pool.configured\nreport_ttl: 10m\n"
POOL = f"""\
{POLICY}---
type: target.configured
name: a
labels:
  zone: "no"
headroom:
  memory: 1Gi
---
type: queue.configured
name: research
quota:
  gpu: 8
---
type: queue.configured
name: audio
parent: research
weight: 0.5
"""
REPORT = "---\n{type: capacity.reported, target: b, capacity: {gpu: 8, memory: 8Gi}}\n"


@pytest.fixture
def give(run):
    """Runs a command on a file, in a pool that has `POOL` and a target that only reports."""

    def give(command, text, code=0):
        return run(*command.split(), "-f", "-", input=text, code=code)

    give("apply", POOL + REPORT)
    return give


def test_config_has_no_defaults_no_cordons_and_no_target_that_only_reports(give, run):
    run("cordon", "a", "b")
    assert run("config").stdout == POOL


def test_apply_says_what_it_created_changed_and_removed(give):
    more = "--- {type: queue.configured, name: new}\n--- {type: queue.removed, name: new}\n"
    text = POOL.replace("gpu: 8", "gpu: 4") + more + "--- {type: target.cordoned, name: a}"
    assert give("apply", text).stdout.splitlines()[1:] == [
        "target a: unchanged",
        "queue research: changed",
        "queue audio: unchanged",
        "queue new: created",
        "queue new: removed",
        "target a: applied",
        "7 messages applied",
    ]


def test_diff_compares_by_meaning_and_shows_each_changed_field(give, run, pool_name):
    same = POOL.replace("1Gi", "1024Mi").replace("10m", "600\nstrategy: spread")
    assert give("diff", same.replace("name: a\n", "name: A\n")).stdout == ""

    text = POOL.replace("report_ttl: 10m", "").replace('zone: "no"', 'rack: "\\e[2J"')
    text += "--- {type: queue.configured, name: new, limit: {gpu: 2}}"
    assert give("diff", text, code=1).stdout.splitlines() == [
        f"pool {pool_name} would be changed",
        "- report_ttl: 10m",
        "+ report_ttl: 5m",
        "target a would be changed",
        '+ labels.rack: "\\u001b[2J"',
        '- labels.zone: "no"',
        "queue new would be created",
        "+ limit.gpu: 2",
    ]
    assert run("config").stdout == POOL


def test_diff_checks_other_messages_but_does_not_compare_them(give):
    result = give("diff", POOL + REPORT.replace("target: b", "target: new"))
    assert "not compared: 1 message of another kind" in result.stderr
    assert "nothing can be compared" in give("diff", REPORT, code=2).stderr


def test_no_failure_of_diff_looks_like_a_difference(give, run, monkeypatch):
    cycle = "{type: queue.configured, name: research, parent: audio}"
    assert "<stdin>:1: parent: audio would make a cycle" in give("diff", cycle, code=2).stderr
    give("diff", "type: pool.configurd", code=2)
    give(f"diff --nats nats://127.0.0.1:{free_port()}", POOL, code=3)
    for error in (billet.Forbidden("no"), billet.Rejected("invalid", "no"), KeyError("a bug")):

        async def fail(*_, error=error):
            raise error

        monkeypatch.setattr(Questions, "plan", fail)
        give("diff", POOL, code=2)


def test_prune_does_what_diff_shows_and_removes_children_first(give, run):
    assert give("diff", POLICY).stdout == ""
    shown = json.loads(give("diff --prune --json", POLICY, code=1).stdout)["config"]
    assert [(one["name"], one["change"]) for one in shown] == [
        ("a", "changed"),
        ("audio", "removed"),
        ("research", "removed"),
    ]
    assert give("apply --prune", POLICY).stdout.splitlines()[1:] == [
        "target a: changed",
        "queue audio: removed",
        "queue research: removed",
        "4 messages applied",
    ]
    assert give("diff --prune", POLICY).stdout == ""
    assert json.loads(run("targets", "--json").stdout)["total"] == 2


def test_prune_leaves_a_queue_in_use_and_its_workload(give, run):
    run("place", "job", "--queue", "audio")
    error = "error: pruning queue audio: workload 'job' names queue audio; release it first"
    assert error in give("diff --prune", POLICY, code=2).stderr
    assert error in give("apply --prune", POLICY, code=1).stderr
    assert "name: audio" in run("config").stdout
    assert run("show", "job").stdout.startswith("job is placed on b")


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (REPORT, 2, "the files configure no pool, target or queue"),
        ("# Nothing.", 2, "holds no message"),
        (POLICY + "--- {type: pool.removed}", 2, "nothing to prune"),
        ("{type: queue.configured, name: x, parent: Research}", 2, "which the files leave out"),
        ("{type: target.configured, name: x, shard: b}", 1, "pruning was left out"),
    ],
)
def test_prune_removes_nothing_on_the_word_of_doubtful_files(give, run, text, code, words):
    assert words in give("apply --prune", text, code=code).stderr
    assert run("config").stdout == POOL


def test_prune_keeps_a_policy_that_the_files_leave_out(give, run):
    result = give("apply --prune", POOL.removeprefix(POLICY))
    assert "so the pool keeps its policy" in result.stderr
    assert run("config").stdout == POOL


def test_prune_frees_a_shard_first_and_brings_no_removed_target_back(give, run):
    give("apply", "{type: target.configured, name: old, shard: s}")
    new = "---\ntype: target.configured\nname: new\nshard: s\n"
    give("apply --prune", POLICY + new + "--- {type: target.removed, name: a}")
    assert run("config").stdout == POLICY + new + "---\ntype: target.configured\nname: old\n"


def test_plan_lists_a_change_of_configuration_beside_its_effect(give, run):
    run("place", "job", "--queue", "audio", "-r", "gpu=1", code=4)
    lines = give("plan", POOL + "quota: {gpu: 1}").stdout.splitlines()
    assert lines[:2] == ["queue audio would be changed", "+ quota.gpu: 1"]
    assert lines[-1] == "Plan: 1 change of configuration; 1 placed. Nothing was changed."
    run("release", "job")
    assert "Plan: 3 changes of configuration; no" in give("plan --prune", POLICY).stdout


def test_a_folder_is_read_by_name_with_its_subfolders(run, tmp_path):
    for name in ("b.yaml", "a/z.JSON", "c.yml", ".hidden/x.yaml", "README.md", "b.yaml.bak"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"type": "queue.configured", "name": path.name[0]}))
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "empty").mkdir()
    assert re.findall(r"queue (\w)", run("apply", "-f", tmp_path).stdout) == ["z", "b", "c"]
    assert "has no .yaml" in run("apply", "-f", tmp_path / "empty", code=2).stderr
    twice = run("diff", "-f", tmp_path, "-f", tmp_path / "c.yml")
    assert "c.yml:1: this replaces queue c of " in twice.stderr


def test_without_the_query_service_apply_works_and_prune_sends_nothing(give, run, monkeypatch):
    async def away(*_):
        raise billet.Unavailable("no query service answers")

    with monkeypatch.context() as patch:
        patch.setattr(billet.Client, "query", away)
        assert "queue audio: unchanged" in give("apply", POOL).stdout
        give("apply --prune", "type: pool.configured", code=3)
    assert run("config").stdout == POOL


def test_prune_frees_the_shard_that_a_reset_takes_and_a_removed_queues_children(give, run):
    give("apply", "- {type: target.configured, name: b, shard: s}")
    give("apply", "- {type: target.configured, name: c, shard: b}")
    give("apply --prune", POLICY + "--- {type: queue.removed, name: research}")
    assert "shard" not in (config := run("config").stdout) and "queue" not in config


def test_prune_resets_no_target_if_a_workload_would_have_to_leave_it(give, run):
    policy = "{type: pool.configured, rebalance: {}}\n"
    b = "--- {type: target.configured, name: b, labels: {zone: 'no'}}\n"
    report = "--- {type: capacity.reported, target: a, capacity: {gpu: 8}, ready: [job]}\n"
    job = "--- {type: workload.requested, workload: job, running_on: a, movable: true, "
    job += "queue: audio, selector: {zone: 'no'}}\n"
    give("apply", policy + b + report + job)
    queues = POOL[POOL.index("---\ntype: queue") :]
    for command in ("diff --prune", "apply --prune"):
        assert "job would have to leave a" in give(command, policy + b + queues, code=2).stderr
    assert run("show", "job").stdout.startswith("job is running on a")
