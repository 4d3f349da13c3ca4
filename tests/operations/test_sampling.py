"""Which spans are written, seen at a real receiver. Most of these run the rules in this process."""

import contextlib
import json
import socket
import subprocess
import sys
import threading
import time

import nats
import pytest
from msgspec.structs import replace

from billet import subjects
from billet.errors import BilletError
from billet_runtime.telemetry import otlp, span_writer, tracing
from billet_runtime.telemetry.spans import trace_id_of
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.target import Target, TargetConfig
from billet_scheduling.model.workload import Decision, Request, Workload
from billet_scheduling.state import lifecycle
from billet_scheduling.state.pool import Pool
from tests.operations.collector import collecting
from tests.support.sandbox import Sandbox, parsed
from tests.support.wire import timestamp

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
DECISION = Decision(Basis.CURRENT, False, (("targets", 1), ("fit", 1)))


@pytest.fixture
def collector(monkeypatch):
    with collecting() as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
        monkeypatch.setattr(otlp, "_LAST_EXPORT_S", 60)
        yield receiver


@pytest.fixture
def pool():
    pool = Pool("sampled")
    pool.load_target(Target(config=TargetConfig(name="a", shard="a")))
    return pool


def place(pool, name, traceparent=None):
    request = Request(id=name, metadata={"token": "hunter2"})
    waiting = Workload(key=name, request=request, arrival=pool.next_seq(), phase="waiting")
    return lifecycle.place(pool, replace(waiting, traceparent=traceparent), "a", DECISION)


@contextlib.contextmanager
def batch(pool):
    """Yields a list that is then filled with the headers of the batch's events."""
    pool.begin(pool.now + 1_000_000)
    headers = []
    yield headers
    trace = tracing.BatchTrace(pool, [], time.time_ns())
    headers += trace.headers
    trace.write()


class TracedSandbox(Sandbox):
    """Traces each transaction, as the services do."""

    def _begin(self):
        super()._begin()
        tracing.follow_decisions(self.pool)

    def _commit(self):
        tracing.BatchTrace(self.pool, [], time.time_ns()).write()
        super()._commit()


def asking(workload, **resources):
    return parsed({"type": "workload.requested", "workload": workload, "resources": resources})


def sizes_and_room(collector, name):
    return {
        found["billet.workload"]: (found["billet.resources"], found.get("billet.free"))
        for found in (span.attributes for span in collector.spans if span.name == name)
    }


def test_a_decision_has_its_size_and_the_room_that_was_free_at_that_moment(collector):
    with otlp.set_up("placement"):
        sandbox = TracedSandbox(default_resources={"nic": 3}, overcommit={"disk": 0})
        sandbox.report("a", {"cpu": 16, "nic": 10}, requested={"cpu": 2})
        sandbox.deliver(
            asking("first", cpu=4),
            asking("second", cpu=1, disk=5),
            parsed({"type": "workload.deleted", "workload": "first"}),
            parsed({"type": "target.configured", "name": "a", "headroom": {"cpu": 8}}),
            asking("third", cpu=2),
            asking("huge", cpu=99),
        )
    assert sizes_and_room(collector, "workload.placed") == {
        "first": ("nic=3, cpu=4", "nic=10, cpu=14"),
        "second": ("nic=3, cpu=1, disk=5", "nic=7, cpu=10"),
        "third": ("nic=3, cpu=2", "nic=7, cpu=5"),
    }
    assert sizes_and_room(collector, "workload.waiting") == {"huge": ("nic=3, cpu=99", None)}


def test_a_probe_and_a_move_have_the_room_of_the_target_that_was_chosen(collector):
    with otlp.set_up("placement"):
        sandbox = TracedSandbox()
        sandbox.hosts(old={"cpu": 4}, new={"cpu": 8})
        sandbox.adopt("moved", "old", {"cpu": 2}, movable=True)
        sandbox.send("target.cordoned", name="old", drain=True)
        sandbox.send("target.configured", name="asked", probe=True, ceiling={"gpu": 6})
        sandbox.report("asked", {"gpu": 1})
        sandbox.request("probed", {"gpu": 2})
    assert sizes_and_room(collector, "workload.evicting") == {"moved": ("cpu=2", "cpu=8")}
    assert sizes_and_room(collector, "workload.probing") == {"probed": ("gpu=2", "gpu=6")}


def test_in_a_burst_the_free_room_is_worked_out_only_for_the_traces_that_are_kept(collector):
    with otlp.set_up("placement"):
        sandbox = TracedSandbox()
        sandbox.hosts(a={"cpu": 1000})
        sandbox.deliver(*(asking(f"early-{n}", cpu=1) for n in range(300)))
        sandbox.deliver(*(asking(f"late-{n}", cpu=1) for n in range(700)))
    placed = sizes_and_room(collector, "workload.placed")
    late = {name: free for name, (_, free) in placed.items() if name.startswith("late-")}
    assert late
    assert late == {name: f"cpu={700 - int(name.removeprefix('late-'))}" for name in late}
    assert len(sandbox.pool.changes.free_room) == len(late)


def test_a_quiet_service_keeps_every_trace_and_no_metadata(collector, pool):
    with otlp.set_up("placement"), batch(pool) as headers:
        for number in range(100):
            place(pool, f"vm-{number}")
    placed = [span for span in collector.spans if span.name == "workload.placed"]
    assert headers == [f"00-{span.trace_id}-{span.span_id}-01" for span in placed]
    assert len({span.trace_id for span in placed}) == 100
    assert not any(b"hunter2" in body for body in collector.bodies)


def test_busy_services_keep_the_same_few_traces_whole(collector, pool):
    with otlp.set_up("placement"), batch(pool) as headers:
        workloads = [place(pool, f"vm-{number}") for number in range(3200)]
    with otlp.set_up("pending-cleanup"), batch(pool):
        for workload in reversed(workloads):
            lifecycle.release(pool, workload, "overdue")

    kept = {span.trace_id for span in collector.spans}
    assert 0.5 < len(kept) / (3200 / span_writer.BUSY_ONE_IN) < 2
    assert kept == {header[3:35] for header in headers if header.endswith("-01")}
    for trace_id in kept:
        life = [span.name for span in collector.spans if span.trace_id == trace_id]
        assert life == ["workload.requested", "workload.placed", "workload.released"]


@pytest.mark.parametrize(("sampler", "kept"), [("always_on", 300), ("always_off", 0)])
def test_the_standard_variable_overrides_the_default(collector, pool, monkeypatch, sampler, kept):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    with otlp.set_up("placement"), batch(pool):
        for number in range(300):
            place(pool, f"vm-{number}")
    assert len({span.trace_id for span in collector.spans}) == kept


def test_a_caller_can_drop_its_trace_and_a_blank_header_is_ignored(collector, pool):
    with otlp.set_up("placement"), batch(pool) as headers:
        place(pool, "dropped", f"00-{TRACE}-00f067aa0ba902b7-00")
        blank = place(pool, "blank", f"00-{'0' * 32}-00f067aa0ba902b7-01")
    assert headers[0].startswith(f"00-{TRACE}-") and headers[0].endswith("-00")
    assert {span.trace_id for span in collector.spans} == {trace_id_of(pool.name, blank)}
    assert int(trace_id_of(pool.name, blank), 16)


def test_an_id_that_is_used_anew_in_one_batch_ends_one_trace_and_begins_another(collector, pool):
    with otlp.set_up("placement"):
        with batch(pool):
            first = place(pool, "job")
        with batch(pool):
            lifecycle.release(pool, first, "deleted")
            second = place(pool, "job")
    lives = [
        [span.name for span in collector.spans if span.trace_id == trace_id_of(pool.name, life)]
        for life in (first, second)
    ]
    begun = ["workload.requested", "workload.placed"]
    assert lives == [[*begun, "workload.released"], begun]


def test_with_no_endpoint_nothing_starts_and_a_requests_header_is_passed_on(pool):
    threads, header = set(threading.enumerate()), f"00-{TRACE}-00f067aa0ba902b7-01"
    with otlp.set_up("placement"), batch(pool) as headers:
        place(pool, "traced", header)
        place(pool, "plain")
        assert set(threading.enumerate()) <= threads
    assert headers == [header, None]


async def test_every_answer_continues_its_senders_trace(billet_url, pool_name):
    report = {"type": "capacity.reported", "observed_at": timestamp()}
    messages = [
        (subjects.workload(pool_name), b"not JSON", None),
        (subjects.workload(pool_name), {"type": "workload.deleted", "workload": "unknown"}, "1"),
        (subjects.config(pool_name), {"type": "pool.configured"}, "2"),
        (subjects.report(pool_name, "a"), report, "3"),
        (subjects.provisioning(pool_name), {"type": "workload.stopped"}, "4"),
    ]
    async with await nats.connect(billet_url) as bus:
        events = await bus.subscribe(subjects.event(pool_name, ">"))
        for number, (subject, body, ref) in enumerate(messages, 1):
            header = f"00-{number:032x}-00f067aa0ba902b7-01"
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            headers = {"traceparent": header} | ({"Billet-Ref": ref} if ref else {})
            await bus.jetstream().publish(subject, data, headers=headers, timeout=60)
            answer = await events.next_msg(timeout=60)
            assert answer.headers.get("traceparent") == header, answer.data


def test_a_setting_that_cannot_be_used_is_named(collector, monkeypatch):
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "-1")
    with pytest.raises(BilletError, match=r"OTEL_\* variable"), otlp.set_up("placement"):
        pass


def test_a_process_ends_while_its_collector_has_yet_to_answer(monkeypatch):
    script = (
        "from billet_runtime.telemetry import otlp, metrics\n"
        "with otlp.set_up('placement'): metrics.record_gauge('outbox.age', (), 0)"
    )
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600")
        assert subprocess.run([sys.executable, "-c", script], timeout=25).returncode == 0
