import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from billet import messages
from billet.errors import Rejected
from billet_scheduling.messages import parse_message, pool_of, read_message
from tests.support.sandbox import Sandbox, parsed

NOON = "2030-03-17T12:00:00Z"
LEAST = {
    messages.PoolConfigured: {},
    messages.PoolPaused: {},
    messages.PoolRemoved: {},
    messages.TargetConfigured: {"name": "a"},
    messages.TargetCordoned: {"name": "a"},
    messages.TargetRemoved: {"name": "a"},
    messages.QueueConfigured: {"name": "q"},
    messages.QueueRemoved: {"name": "q"},
    messages.WorkloadRequested: {"workload": "x"},
    messages.WorkloadDeleted: {"workload": "w"},
    messages.CapacityReported: {"target": "a", "observed_at": "2030-03-17T17:47:00Z"},
    messages.WorkloadProvisioned: {"workload": "w", "shard": "a"},
    messages.WorkloadRefused: {"workload": "w", "attempt": 1},
    messages.WorkloadStopped: {"workload": "w", "attempt": 1},
    messages.ProbeAnswered: {"workload": "w", "target": "a", "answer": "gated"},
}
TEXT = st.sampled_from(["", "a", "cpu", "name", "\0", "1Pi", "-1", "1h", "allocate"]) | st.text()
NUMBER = st.sampled_from([0, 1, 2**53, 2**63, -(2**63), 10**30]) | st.integers() | st.floats()
SCALAR = st.none() | st.booleans() | NUMBER | TEXT
VALUE = SCALAR | st.lists(SCALAR, max_size=2) | st.dictionaries(TEXT, SCALAR, max_size=2)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=30)


def refusal(kind, /, **fields):
    command = parsed({"type": kind} | fields).command
    return command if isinstance(command, Rejected) else None


def names(count):
    return [f"n{n}" for n in range(count)]


@pytest.mark.parametrize("kind", LEAST, ids=lambda kind: kind.__struct_config__.tag)
@seeded
@given(data=st.data())
def test_any_value_in_any_field_is_answered_and_leaves_the_pool_working(kind, data):
    pool = Sandbox()
    pool.hosts(a={"cpu": 4})
    pool.request("w", {"cpu": 1})
    field = data.draw(st.sampled_from(kind.__struct_fields__))
    before = (dict(pool.pool.workloads), dict(pool.pool.targets), pool.pool.state)
    answer = pool.send(kind.__struct_config__.tag, **LEAST[kind] | {field: data.draw(VALUE)})
    if answer["type"] == "input.rejected":
        assert (pool.pool.workloads, pool.pool.targets, pool.pool.state) == before
    assert pool.request("next", {"cpu": 1})["phase"] in ("placed", "probing", "waiting")


@settings(seeded, max_examples=100)
@given(data=st.binary() | VALUE.map(lambda value: json.dumps(value).encode()))
def test_bytes_that_are_no_message_are_rejected(data):
    assert isinstance(parse_message("billet.v1.intent.p.workload", data).command, Rejected)


@pytest.mark.parametrize(
    ("limit", "kind", "fields"),
    [
        (64, "target.configured", lambda n: {"name": "a", "labels": dict.fromkeys(names(n), "")}),
        (64, "target.configured", lambda n: {"name": "a", "taints": names(n)}),
        (253, "target.configured", lambda n: {"name": "a" * n}),
        (253, "queue.configured", lambda n: {"name": "a" * n}),
        (512, "workload.deleted", lambda n: {"workload": "w" * n}),
        (64, "workload.requested", lambda n: {"tolerations": names(n)}),
        (64, "workload.requested", lambda n: {"gates": names(n)}),
        (64, "workload.requested", lambda n: {"selector": dict.fromkeys(names(n), "")}),
        (64, "workload.requested", lambda n: {"resources": dict.fromkeys(names(n), 1)}),
        (1024**5, "workload.requested", lambda n: {"resources": {"disk": n}}),
        (4096, "workload.requested", lambda n: {"gang": {"name": "g", "size": n}}),
        (4096, "workload.requested", lambda n: {"metadata": {"k": "v" * (n - 1)}}),
    ],
)
def test_a_limit_may_be_reached_but_not_passed(limit, kind, fields):
    least = {"workload": "w"} if kind == "workload.requested" else {}
    assert refusal(kind, **least | fields(limit)) is None
    assert refusal(kind, **least | fields(limit + 1)).reason == "too_large"


def test_a_message_may_have_512_kib():
    data = b'{"type": "pool.paused"}'.ljust(512 * 1024)
    assert read_message("billet.v1.intent.p.config", data) == messages.PoolPaused()
    assert parse_message("billet.v1.intent.p.config", data + b" ").command.reason == "too_large"


def test_a_ref_may_have_128_characters():
    pool = Sandbox()
    assert pool.send("pool.paused", ref="r" * 128)["type"] == "config.applied"
    assert pool.send("pool.paused", ref="r" * 129)["reason"] == "too_large"


def test_a_pool_has_64_resource_names_and_forgets_unused_ones_when_configured():
    pool = Sandbox()
    pool.request("w", dict.fromkeys(names(64), 1))
    assert pool.report("a", {"cpu": 1})["reason"] == "too_large"
    pool.send("workload.deleted", workload="w")
    pool.send("pool.configured")
    assert pool.report("a", {"cpu": 1})["available"] == {"cpu": "1"}


def test_queues_go_16_deep_whichever_end_is_added_last():
    pool = Sandbox()
    for depth in range(1, 17):
        assert pool.queue(f"q{depth}", parent=f"q{depth - 1}" if depth > 1 else None)["name"]
    assert pool.queue("q17", parent="q16")["reason"] == "too_large"
    assert pool.queue("q1", parent="q0")["reason"] == "too_large"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"priorty": 1}, "did you mean priority"),
        ({"resources": {"memory": "16GB"}}, "16Gi"),
        ({"resources": {"memory": "512m"}}, "512Mi"),
        ({"resources": {"cpu": -1}}, "resources.cpu"),
        ({"spread_by": "zone"}, "group"),
        ({"gang": {"name": "g"}}, "gang.size"),
        ({"gang": {"name": "g", "size": 0}}, "gang.size"),
        ({"workload": "a\nb"}, "printable"),
    ],
)
def test_an_invalid_request_is_told_the_field_or_the_fix(fields, words):
    refused = refusal("workload.requested", **{"workload": "w"} | fields)
    assert refused.reason == "invalid"
    assert words in refused.message


@pytest.mark.parametrize(
    "actions", [["preempt"], ["allocate", "allocate"], ["allocate", "evict"], {"allocate": False}]
)
def test_a_list_of_actions_that_cannot_work_is_invalid(actions):
    assert refusal("pool.configured", actions=actions).reason == "invalid"


def test_a_map_of_actions_adjusts_the_strategys_default():
    policy = parsed({"type": "pool.configured", "actions": {"reclaim": False}}).command
    assert policy.actions.names == ("allocate", "preempt", "stalegangeviction")


def test_null_is_the_same_as_absent():
    plain = {"type": "workload.requested", "workload": "w"}
    nulls = {"priority": None, "queue": None, "resources": {"cpu": None}}
    assert parsed(plain | nulls).command == parsed(plain).command


def test_an_unknown_field_is_ignored_where_the_sender_may_be_newer():
    assert refusal("capacity.reported", target="a", observed_at=NOON, novelty=1) is None
    assert refusal("workload.stopped", workload="w", attempt=1, novelty=1) is None


def test_finer_digits_round_up_for_demand_and_down_for_supply():
    figures = {"capacity": {"cpu": "1999u"}, "usage": {"cpu": "1001u"}}
    assert Sandbox().report("a", **figures)["available"] == {"cpu": "-1m"}


def test_the_subject_decides_which_types_may_be_sent():
    with pytest.raises(Rejected, match=r"intent\.<pool>\.config"):
        read_message("billet.v1.intent.p.workload", b'{"type": "pool.paused"}')


def test_a_subject_with_no_valid_pool_is_answered_by_the_default_pool():
    assert pool_of("billet.v1.intent.Bad!.config") == "default"
