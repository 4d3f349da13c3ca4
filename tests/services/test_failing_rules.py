"""Rules that raise or never end are planted, and the pool and its neighbours must go on."""

import asyncio
import itertools
import threading
import time

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from billet_ledger import database
from billet_runtime import rule_runner
from billet_runtime.telemetry import otlp
from billet_scheduling.actions.drain import Drain
from billet_scheduling.agenda import Agenda
from billet_scheduling.facts import apply
from billet_scheduling.intents import workloads
from billet_scheduling.model import fault
from billet_scheduling.select import filters
from billet_scheduling.select.filters.filter import Filter
from billet_services import pending_cleanup, placement
from billet_services.doctor.faults import judge_faults
from tests.support.ledger import (
    CONFIG,
    PROVISIONING,
    REPORT,
    WORKLOAD,
    a_report,
    a_request,
    a_target,
    a_workload,
    answer_to,
    ask,
    load,
    put,
    rows,
)
from tests.support.waiting import eventually

CURSED = {"tolerations": ["cursed"]}


def raising(*_):
    raise ZeroDivisionError("a bug")


def endless(*_):
    for _ in itertools.count():
        pass


each_bug = pytest.mark.parametrize(
    ("bug", "cause"), [(raising, "raised ZeroDivisionError"), (endless, "took over 1 s")]
)


@pytest.fixture(autouse=True)
def short_limit(monkeypatch):
    monkeypatch.setattr(rule_runner, "LONGEST_RULE_S", 1)


@pytest.fixture
def failures_counted(monkeypatch):
    reader = InMemoryMetricReader()
    monkeypatch.setattr(otlp, "meter", MeterProvider([reader]).get_meter("test"))

    def counted():
        (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
        (metric,) = (one for one in scope.metrics if one.name == "billet.rule_failures")
        return [dict(point.attributes) for point in metric.data.data_points]

    return counted


@pytest.fixture
async def pool(billet):
    await billet.start()
    pool = await billet.new_pool()
    await ask(pool, REPORT, a_report())
    return pool


def plant_filter(monkeypatch, bug):
    def is_cursed(terms):
        return "cursed" in terms.constraints.tolerations

    planted = Filter(cause="cursed", words="cursed", applies=is_cursed, rules_out=bug)
    monkeypatch.setattr(filters, "FILTERS", [*filters.FILTERS, planted])


def plant_for(monkeypatch, owner, name, bug, when):
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: bug() if when(*args) else real(*args))


async def state_of(pool, workload, field, value):
    await eventually(lambda: pool.states.get(workload, {}).get(field) == value)
    return pool.states[workload]


async def doctor_on(billet, pool):
    return list(judge_faults(await load(billet.database, pool.name)))


@each_bug
async def test_a_workload_that_breaks_a_filter_is_set_aside_and_everyone_is_told(
    billet, pool, monkeypatch, caplog, failures_counted, bug, cause
):
    plant_filter(monkeypatch, bug)
    requests = [a_request("before"), a_request("bad") | CURSED, a_request("after")]
    await pool.send_all([(WORKLOAD, request) for request in requests])

    assert cause in (await state_of(pool, "bad", "reason", "set_aside"))["message"]
    for name in ("before", "after"):
        await state_of(pool, name, "phase", "placed")
    (logged,) = (record for record in caplog.records if record.exc_info)
    assert (logged.pool, logged.workload, logged.args) == (pool.name, "bad", ("allocate", cause))
    assert bug.__name__ in caplog.text
    labels = {"service": "placement", "pool": pool.name, "task": "allocate", "cause": cause}
    assert failures_counted() == [labels]
    (finding,) = await doctor_on(billet, pool)
    assert finding.verdict == "failed"
    assert all(words in finding.message for words in (pool.name, cause, "'bad'"))

    assert (await ask(pool, WORKLOAD, a_request("bad")))["phase"] == "placed"


@each_bug
async def test_an_action_that_breaks_is_set_aside_and_the_message_that_cures_it_is_applied(
    billet, pool, monkeypatch, bug, cause
):
    plant_for(monkeypatch, Drain, "run", bug, when=lambda drain: drain.index.targets.draining)
    drain = {"type": "target.cordoned", "name": "t1", "drain": True}
    assert (await ask(pool, CONFIG, drain))["type"] == "config.applied"
    (finding,) = await doctor_on(billet, pool)
    assert f"the action drain {cause}, and is set aside" in finding.message

    await ask(pool, CONFIG, {"type": "target.cordoned", "name": "t1", "cordoned": False})
    assert (await ask(pool, WORKLOAD, a_request("w")))["phase"] == "placed"
    await ask(pool, CONFIG, {"type": "pool.configured"})
    assert await doctor_on(billet, pool) == []


@each_bug
async def test_a_message_that_breaks_its_own_rule_is_rejected(
    billet, pool, monkeypatch, bug, cause
):
    plant_for(monkeypatch, workloads, "delete", bug, when=lambda _, name, *rest: name == "bad")
    deletions = [{"type": "workload.deleted", "workload": name} for name in ("a", "bad", "b")]
    refs = [await pool.send(WORKLOAD, deletion) for deletion in deletions]
    answers = [(await answer_to(pool, ref))["type"] for ref in refs]
    assert answers == ["workload.released", "input.rejected", "workload.released"]
    (finding,) = await doctor_on(billet, pool)
    assert (finding.verdict, cause in finding.message) == ("warning", True)


async def test_a_fact_that_never_ends_is_rejected_too(pool, monkeypatch):
    monkeypatch.setattr(apply, "apply_provisioning", endless)
    attempt = (await ask(pool, WORKLOAD, a_request("w")))["attempt"]
    stopped = {"type": "workload.stopped", "workload": "w", "attempt": attempt}
    assert (await ask(pool, PROVISIONING, stopped))["type"] == "input.rejected"


async def test_a_round_that_breaks_with_no_message_is_put_off(billet, pool, monkeypatch, caplog):
    await ask(pool, WORKLOAD, a_request("large", cpu=100))
    with monkeypatch.context() as patch:
        patch.setattr(Agenda, "refresh", raising)
        await ask(pool, REPORT, a_report(cpu=101))
        (finding,) = await eventually(lambda: doctor_on(billet, pool))
        assert "a round raised ZeroDivisionError, and is set aside" in finding.message
        for cpu in (102, 103):
            await ask(pool, REPORT, a_report(cpu=cpu))
        await eventually(billet.is_drained)
    assert sum(bool(record.exc_info) for record in caplog.records) == 1

    await ask(pool, WORKLOAD, a_request("any message"))
    assert pool.states["large"]["phase"] == "placed"
    assert [finding.verdict for finding in await doctor_on(billet, pool)] == ["warning"]


async def test_a_slow_round_holds_up_no_neighbour_and_keeps_its_transaction(
    billet, monkeypatch, caplog
):
    monkeypatch.setattr(rule_runner, "LONGEST_RULE_S", 60)
    session = database._SESSION.replace(f"'{database.FROZEN_AFTER_S}s'", "'1s'")
    monkeypatch.setattr(database, "_SESSION", session)
    entered, may_end = [], threading.Event()

    def stuck(room, _):
        entered.append(time.monotonic())
        may_end.wait()
        return room.targets.named(())

    plant_filter(monkeypatch, stuck)
    await billet.start()
    slow, neighbour = await billet.new_pool(), await billet.new_pool()
    for pool in (slow, neighbour):
        await ask(pool, REPORT, a_report(cpu=10**6))
    ref = await slow.send(WORKLOAD, a_request("w") | CURSED)
    await eventually(lambda: entered)

    # Postgres would have ended a session that was idle for this long.
    for n in itertools.takewhile(lambda _: time.monotonic() < entered[0] + 1.5, itertools.count()):
        assert (await ask(neighbour, WORKLOAD, a_request(f"w{n}")))["phase"] == "placed"
    assert ref not in slow.answers
    may_end.set()
    assert (await answer_to(slow, ref))["phase"] == "placed"
    assert not [record for record in caplog.records if record.levelname != "INFO"]


async def test_slow_messages_are_spread_over_rounds_and_each_applied_once(billet, monkeypatch):
    monkeypatch.setattr(placement, "ROUND_S", 0)
    pool = await billet.new_pool()
    refs = [await pool.send(WORKLOAD, a_request(name)) for name in "abcdef"]
    await billet.start(["placement"])
    answers = await asyncio.gather(*(answer_to(pool, ref) for ref in refs))
    assert [answer["workload"] for answer in answers] == list("abcdef")
    assert len({answer["time"] for answer in answers}) > 1
    await eventually(billet.is_drained)
    assert sum(bool(event.get("ref")) for event in pool.events.values()) == 6


@pytest.mark.parametrize("bug", [raising, endless])
async def test_a_timer_that_breaks_is_tried_a_few_times_and_then_no_more(
    billet, monkeypatch, caplog, bug
):
    plant_for(monkeypatch, pending_cleanup, "fire_timers", bug, when=lambda _, key: key == "w1")
    monkeypatch.setattr(fault, "_PAUSES_US", (1,))
    pool = await billet.new_pool()
    overdue = [a_workload(f"w{n}", on="t1", since=n + 1) for n in range(3)]
    await put(billet.database, a_target(), *overdue, name=pool.name)
    await billet.start(["pending_cleanup"])

    async def has_no_timer():
        return not await rows(billet.database, "SELECT FROM workloads WHERE due_at IS NOT NULL")

    await eventually(has_no_timer)
    await eventually(lambda: list(pool.states) == ["w0", "w2"])
    assert [record.workload for record in caplog.records if record.exc_info] == ["w1", "w1"]


async def test_more_slow_pools_than_connections_hold_up_no_neighbour(billet, monkeypatch):
    monkeypatch.setattr(rule_runner, "LONGEST_RULE_S", 60)
    entered, may_end = set(), threading.Event()

    def stuck(room, _):
        entered.add(room.pool.name)
        while not may_end.wait(0.01):
            pass
        return room.targets.named(())

    plant_filter(monkeypatch, stuck)
    await billet.start()
    neighbour, *slow = [await billet.new_pool() for _ in range(9)]
    for pool in (neighbour, *slow):
        await ask(pool, REPORT, a_report())
    refs = [await pool.send(WORKLOAD, a_request("w") | CURSED) for pool in slow]
    await eventually(lambda: len(entered) >= billet.database.connections)
    assert (await ask(neighbour, WORKLOAD, a_request("w")))["phase"] == "placed"
    may_end.set()
    for pool, ref in zip(slow, refs, strict=True):
        assert (await answer_to(pool, ref))["phase"] == "placed"
