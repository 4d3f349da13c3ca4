"""For any pool, `billet config | billet diff -f -` shows no difference."""

import json
import uuid
from typing import get_args

import pytest
import yaml
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import billet
from billet import messages, queries
from billet_scheduling.model.policy import ACTIONS, Policy
from billet_scheduling.model.queue import Queue
from billet_scheduling.model.target import TargetConfig
from billet_scheduling.views.config import config
from billet_scheduling.views.config.changes import records_of
from billet_scheduling.views.config.fields import all_fields
from billet_scheduling.views.plan import plan
from billet_services.cli.files.messages import read_files
from billet_services.cli.output.yaml_text import as_documents
from tests.support.sandbox import Sandbox

MISREAD = ["no", "On", "y", "010", "1e3", "0x1f", "0o7", "1.10", "1_000", "null", "2030-01-31"]
PUNCTUATED = ["~", "<<", "=", "1:30", "- a", "a: b", "a #b", "*a", "{", " a ", "---", '"\\', "é😀"]
UNPRINTABLE = ["", "a\nb\n", "\r\n", "\t", "\x1b[2J", "\x85", "\xa0", "\u2028", "\u202e", "\ufeff"]

dotted = st.sampled_from(["a", "B", "c.d", *MISREAD])
names = st.sampled_from([*MISREAD, *PUNCTUATED, '"' * 512]) | st.text(
    st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=4
)
texts = (
    names | st.sampled_from(UNPRINTABLE) | st.text(st.characters(min_codepoint=1, codec="utf-8"))
)
resources = st.sampled_from(["cpu", "memory", "nvidia.com/gpu", "no", "1e3", "<<"])
numbers = st.integers(0, 2**50) | st.floats(0, 2**50) | st.floats(0, 500)
quantities = numbers | st.sampled_from(
    ["500m", "1n", "1024Mi", "1.5Gi", "1e3", "65536", "2M", "1Pi", "1125899906842623999m"]
)
durations = (
    st.integers(0, 3650 * 86400)
    | st.floats(0, 100)
    | st.sampled_from(["300s", "1h30m", "0.001ms", "999.999ms", "1.5d", "3650d"])
)
counts = st.integers(0, 2**53)
amounts = st.dictionaries(resources, quantities, max_size=2)
percentages = st.dictionaries(resources, numbers, max_size=2)
actions = st.dictionaries(st.sampled_from(ACTIONS[1:]), st.booleans()) | st.lists(
    st.sampled_from(ACTIONS), unique=True
).map(lambda names: names if "allocate" in names else [*names, "allocate"])

REBALANCE = {
    "by": st.sampled_from(get_args(messages.LoadMeasure)),
    "threshold": st.integers(0, 100) | st.floats(0, 100),
    "after": durations,
    "cooldown": durations,
    "max_moves": counts,
}
POLICY = {
    "strategy": st.sampled_from(get_args(messages.Strategy)),
    "fit_against": st.sampled_from(get_args(messages.FitAgainst)),
    "on_overdue": st.sampled_from(["hold", "release"]),
    "new_targets": st.sampled_from(["schedulable", "cordoned", "refused"]),
    "overcommit": percentages,
    "default_resources": amounts,
    "actions": actions,
    "max_moves": counts,
    "models": st.dictionaries(resources, names, max_size=2),
    "rebalance": st.fixed_dictionaries({}, optional=REBALANCE),
    "survive_loss_of": names,
    **dict.fromkeys(["rank_by", "learn"], st.lists(resources, max_size=3)),
    **dict.fromkeys(["prefer_fewer_guests", "in_quota_reclaim", "adopt_listed"], st.booleans()),
    **dict.fromkeys(["starvation_after", "ready_timeout"], durations | st.just("off")),
    **dict.fromkeys(["report_ttl", "provision_timeout", "probe_timeout", "min_runtime"], durations),
    **dict.fromkeys(["lost_after", "retry_after", "stale_gang_after"], durations),
    **dict.fromkeys(["eviction_timeout", "ceiling_retry_after"], durations),
}
TARGET = {
    "shard": names,
    "labels": st.dictionaries(names, texts, max_size=3),
    "taints": st.lists(names, max_size=3),
    "schedulable": st.booleans(),
    "probe": st.booleans(),
    "ceiling": amounts,
    "headroom": amounts,
    "overcommit": percentages,
}
QUEUE = {
    "parent": dotted,
    "priority": st.integers(-(2**53), 2**53),
    "weight": numbers,
    "quota": amounts,
    "limit": amounts,
}


def message(kind, optional=None, **required):
    return st.fixed_dictionaries({"type": st.just(kind), **required}, optional=optional)


# Some of these are rejected, as a cycle of queues is. The pool is whatever the rest make of it.
histories = st.builds(
    lambda policy, others: [policy, *others],
    message("pool.configured", POLICY),
    st.lists(
        message("target.configured", TARGET, name=dotted)
        | message("queue.configured", QUEUE, name=dotted)
        | message("capacity.reported", target=dotted)
        | st.one_of(
            message(kind, name=dotted)
            for kind in ("target.removed", "target.cordoned", "target.failed", "queue.removed")
        ),
        max_size=8,
    ),
)
AWKWARD = [
    {"type": "pool.configured", "default_resources": {"memory": 0.5}, "rebalance": {}},
    {"type": "target.configured", "name": "010", "labels": dict.fromkeys(PUNCTUATED, "no")},
    {
        "type": "target.configured",
        "name": "no",
        "labels": dict(zip(MISREAD, UNPRINTABLE, strict=False)),
    },
    {"type": "queue.configured", "name": "1e3", "parent": "null", "weight": 0.001},
]


def seeded(examples):
    return settings(
        derandomize=True,
        max_examples=examples,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def pool_after(history):
    sandbox = Sandbox()
    plan(sandbox.pool, queries.PlanRequest(messages=history))
    return sandbox.pool


@pytest.mark.parametrize(
    ("kind", "drawn", "record"),
    [
        (billet.PoolConfigured, POLICY, Policy()),
        (billet.TargetConfigured, TARGET, TargetConfig(name="a", shard="a")),
        (billet.QueueConfigured, QUEUE, Queue(name="a")),
    ],
)
def test_every_field_of_a_message_is_written_back_and_tested(kind, drawn, record):
    assert set(kind.__struct_fields__) - {"name"} == set(all_fields(record)) == set(drawn)


@seeded(40)
@given(histories)
@example(AWKWARD)
def test_the_printed_file_changes_nothing_and_makes_a_copy_of_the_pool(tmp_path, history):
    pool, path = pool_after(history), tmp_path / "pool.yaml"
    exported = config(pool).messages
    path.write_text(text := as_documents(exported))
    read = [entry.document for entry in read_files([str(path)], "test")]

    planned = plan(pool.copy(), queries.PlanRequest(messages=read))

    assert (planned.config, planned.rejected) == ([], [])
    assert records_of(pool_after(read)).items() <= records_of(pool).items()
    assert config(pool_after(read)).messages == exported
    assert text.replace("\n", "").isprintable()
    assert list(yaml.safe_load_all(text)) == exported


@seeded(8)
@given(histories)
@example([])
@example([{"type": "pool.configured"}])
@example([{"type": "queue.configured", "name": "a"}, {"type": "pool.removed"}])
@example(AWKWARD)
def test_config_piped_into_diff_shows_no_difference(run, history):
    pool = ("--pool", f"test-{uuid.uuid4().hex[:12]}")
    if history:
        run(*pool, "apply", "-f", "-", input=json.dumps(history), code=None)
    for flags in ((), ("--json",)):
        printed = run(*pool, "config", *flags).stdout
        assert run(*pool, "diff", "--prune", "-f", "-", input=printed).stdout == ""
