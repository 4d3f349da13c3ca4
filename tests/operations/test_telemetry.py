"""One real run, seen through its traces, its logs, the dashboards and the alerts."""

import asyncio
import json
import math
import re
import runpy
import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

import billet
from billet import subjects
from tests.operations.collector import Collector, collecting
from tests.operations.prometheus import name_of, prometheus_with
from tests.support.servers import Deployment, create_database
from tests.support.tools import prometheus_tool
from tests.support.up import eventually

pytestmark = [
    pytest.mark.xdist_group("telemetry"),
    pytest.mark.filterwarnings("ignore:Prefer using dashboardv2"),  # Older Grafanas cannot read it.
]

ROOT = Path(__file__).parents[2]
DASHBOARDS = ROOT / "deploy" / "grafana" / "dashboards"
ALERTS = ROOT / "deploy" / "prometheus" / "alerts.yaml"
POOL = "observed"
GPU = "nvidia.com/gpu"
CALLER_TRACE, CALLER_SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"

PANELS = [
    panel
    for file in sorted(DASHBOARDS.glob("*.json"))
    for panel in json.loads(file.read_text())["panels"]
    if panel["type"] != "row"
]
ONLY_AFTER_A_BUG = "billet_rule_failures_total"  # tests/services/test_failing_rules.py sees it.
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]


@dataclass
class Run:
    collector: Collector
    headers: dict
    """The `traceparent` of each event, by workload and type."""
    metrics: list
    """As they stood at the end of the story."""
    deployment: Deployment

    def log_of(self, service):
        return [
            json.loads(line) for line in self.deployment.replicas(service)[0].log().splitlines()
        ]


def a_report(cpu, **fields):
    capacity = {"cpu": cpu, GPU: 1}
    return billet.CapacityReported(observed_at=datetime.now(UTC), capacity=capacity, **fields)


def a_request(name, cpu, **fields):
    return billet.WorkloadRequested(workload=name, resources={"cpu": cpu}, queue="team", **fields)


async def story(url, collector):
    headers = {}

    async def note(message):
        event = json.loads(message.data)
        headers[event.get("workload"), event["type"]] = (message.headers or {}).get("traceparent")

    async def until(condition):
        await asyncio.to_thread(eventually, condition)

    async with billet.connect(url, pool=POOL) as client:
        await client.connection.subscribe(subjects.event(POOL, "workload.*"), cb=note)
        await client.configure(
            billet.PoolConfigured(provision_timeout="1s"),
            billet.QueueConfigured(name="team", quota={"cpu": 20, GPU: 1}),
            billet.TargetConfigured(name="big", ceiling={"cpu": 24}),
            billet.TargetConfigured(name="silent"),
        )
        await client.report("big", a_report(16))
        await client.report("small", a_report(4))
        await client.place(a_request("brief", 1, gates=["approval"]))
        await until(lambda: collector.latest("billet.waiting", reason="gated"))
        await client.release("brief")

        request = {"type": "workload.requested", "workload": "Traced", "queue": "team"}
        await client.connection.request(
            subjects.workload(POOL),
            json.dumps(request | {"resources": {"cpu": 2}}).encode(),
            timeout=30,
            headers={"traceparent": f"00-{CALLER_TRACE}-{CALLER_SPAN}-01"},
        )
        await client.place(a_request("Plain", 2))
        for name in ("Traced", "Plain"):
            await client.send(billet.WorkloadProvisioned(workload=name, target="big"))
        await client.report("big", a_report(16, not_ready=["traced", "plain"]))
        await client.report("big", a_report(16, ready=["traced", "plain"], requested={"cpu": 4}))

        await client.place(a_request("astray", 1, selector={"name": "big"}))
        await client.send(billet.WorkloadProvisioned(workload="astray", target="small"))
        await client.place(a_request("huge", 100, preemptible=True))
        with pytest.raises(billet.Rejected):
            await client.place(a_request("typo", "16GB"))
        await client.configure(
            billet.PoolConfigured(provision_timeout="1s", survive_loss_of="name")
        )
        await until(lambda: collector.latest("billet.failover.domains", state="at_risk"))
        await until(lambda: collector.latest("billet.workloads.overdue") == [1])
        await until(lambda: collector.latest("billet.waiting", reason="capacity_unknown") == [1])
        await until(lambda: collector.latest("billet.capacity.used", resource="cpu") == [4])
    return headers


@pytest.fixture(scope="module")
def run(tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("observed")
    with collecting() as collector:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_METRIC_EXPORT_INTERVAL": "500",
            "OTEL_BSP_SCHEDULE_DELAY": "200",
        }
        with Deployment(folder, database_url=create_database(postgres), env=env) as deployment:
            deployment.start()
            eventually(lambda: collector.latest("billet.outbox.age"))  # The first has the gauges.
            deployment.start_services(["query"])
            headers = asyncio.run(story(deployment.nats_url, collector))
            eventually(lambda: collector.spans_of("typo") and collector.latest("billet.overdue"))
            eventually(lambda: len(collector.latest("billet.consumer.lag")) == 2 * 3)
            yield Run(collector, headers, list(collector.metrics), deployment)


@pytest.fixture(scope="module")
def ask(run, tmp_path_factory):
    with prometheus_with(run.metrics, tmp_path_factory.mktemp("prometheus")) as query:
        yield query


@pytest.mark.parametrize("workload", ["Traced", "Plain"])
def test_one_trace_follows_a_workload_across_the_services(run, workload):
    spans = {span.name: span for span in run.collector.spans_of(workload)}
    steps = {name: span.service for name, span in spans.items() if name != "workload.overdue"}
    assert steps == {
        "workload.requested": "billet-placement",
        "workload.placed": "billet-placement",
        "workload.confirmed": "billet-placement-sync",
        "workload.listed": "billet-capacity-reporting",
        "workload.running": "billet-capacity-reporting",
    }
    root = spans.pop("workload.requested")
    assert {(s.trace_id, s.parent_id) for s in spans.values()} == {(root.trace_id, root.span_id)}
    if workload == "Traced":
        assert (root.trace_id, root.parent_id) == (CALLER_TRACE, CALLER_SPAN)
    else:
        assert root.trace_id != CALLER_TRACE and root.parent_id == ""
    for name in ("workload.placed", "workload.running"):
        assert run.headers[workload, name] == f"00-{root.trace_id}-{spans[name].span_id}-01"


def test_a_decisions_span_says_what_was_chosen_and_why(run):
    [placed] = [s.attributes for s in run.collector.spans_of("Plain") if s.name.endswith("placed")]
    assert (placed["billet.target"], placed["billet.strategy"]) == ("big", "spread")
    assert (placed["billet.left_after.targets"], placed["billet.left_after.fit"]) == (3, 2)
    assert placed["billet.score"] == 4 / 16
    assert (placed["billet.resources"], placed["billet.free"]) == ("cpu=2", "cpu=14")
    assert placed["billet.why"].startswith("big won on its current capacity")

    waiting = run.collector.spans_of("huge")[-1].attributes
    assert waiting["billet.reason"] == "capacity_unknown"
    assert waiting["billet.ruled_out.insufficient:cpu"] == 2


def test_every_span_has_what_the_messaging_conventions_require(run):
    found = {
        (span.attributes["messaging.system"], span.attributes["messaging.operation.name"])
        for span in run.collector.spans
    }
    assert found == {("nats", "process")}


def test_drift_is_an_error_in_the_trace_and_in_a_log_line_that_leads_to_it(run):
    [drift] = [span for span in run.collector.spans_of("astray") if span.name.endswith("drifted")]
    [line] = [line for line in run.log_of("placement-sync") if line["level"] == "error"]
    assert drift.failed
    assert (line["workload"], line["trace_id"]) == ("astray", drift.trace_id)


def test_a_traced_decision_has_a_log_line_that_leads_to_its_trace(run):
    [line] = [line for line in run.log_of("placement") if line.get("workload") == "Traced"]
    assert (line["message"], line["target"]) == ("workload.placed", "big")
    assert line["trace_id"] == CALLER_TRACE


def test_the_gauges_add_up_and_two_replicas_count_once(ask):
    def by(label, metric):
        return {row[label]: value for row, value in ask(f"sum by ({label}) (billet_{metric})")}

    parts = ("used", "reserved", "free", "room", "ceiling")
    assert [by("resource", f"capacity_{part}")["cpu"] for part in parts] == [4, 1, 15, 23, 28]
    assert by("state", "targets") == {"ready": 2, "stale": 1}
    assert by("phase", "workloads") == {"running": 2, "placed": 1, "waiting": 1}
    waiting = by("reason", "waiting")
    assert (waiting["capacity_unknown"], waiting["gated"], sum(waiting.values())) == (1, 0, 1)
    parts = ("allocated", "demand", "share", "quota")
    of_team = [by("queue", f'queue_{part}{{resource="cpu"}}')["team"] for part in parts]
    assert of_team == [5, 105, 20, 20]


async def test_a_stopped_service_shows_as_lag_and_another_replica_takes_over_the_gauges(run):
    collector, deployment = run.collector, run.deployment
    assert len(collector.latest("billet.capacity.used", resource="cpu")) == 1
    for service in ("placement-sync", "query"):
        deployment.replicas(service)[0].kill()
    async with billet.connect(deployment.nats_url) as client:
        await client.connection.request(subjects.provisioning(POOL), b"{}", timeout=30)
    stream = subjects.PROVISIONING_STREAM
    eventually(lambda: max(collector.latest("billet.consumer.lag", stream=stream)) > 0.5)
    assert max(collector.latest("billet.consumer.backlog", stream=stream)) == 1
    eventually(lambda: collector.latest("billet.capacity.used", resource="cpu") == [4, 4])


def test_every_label_has_a_bounded_number_of_values(ask):
    labels = {label for row, _ in ask('{__name__=~"billet_.+"}') for label in row}
    of_process = {"job", "instance", "service_name", "service_instance_id", "service_version"}
    bounded = {"pool", "queue", "resource", "service", "stream", "type", "reason", "phase", "state"}
    assert labels == {"__name__", "le", "domain"} | of_process | bounded


def as_grafana_sends(query, resource):
    """Grafana escapes a multi-value variable for a regular expression, inside a PromQL string."""
    escaped = re.sub(r"[$^*{}\[\]+?.()|]", r"\\\\\g<0>", resource)
    return query.replace("$pool", POOL).replace("$resource", escaped)


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_every_query_of_a_panel_has_data(run, ask, panel):
    assert panel["targets"]
    for target in panel["targets"]:
        if panel["datasource"]["uid"] == "tempo":
            # No Tempo runs here: at least the spans must have all that the search names.
            named = set(re.findall(r"span\.([\w.]+)", target["query"]))
            assert named and any(named <= span.attributes.keys() for span in run.collector.spans)
            continue
        for query in {as_grafana_sends(target["expr"], resource) for resource in ("cpu", GPU)}:
            rows = ask(query)
            assert any(math.isfinite(value) for _, value in rows), query
            for label in re.findall(r"{{(\w+)}}", target["legendFormat"]):
                assert all(label in row for row, _ in rows)


def test_the_latency_panels_show_a_burst_that_came_before_the_first_export(run, tmp_path):
    # Only each histogram's last export is kept, so its series begins at its final value.
    last = {
        (resource["service.instance.id"], metric.name): (resource, metric)
        for resource, metric in run.metrics
        if metric.HasField("histogram")
    }
    queries = [t["expr"] for p in PANELS for t in p["targets"] if "_bucket" in t.get("expr", "")]
    assert queries
    with prometheus_with(last.values(), tmp_path) as ask:
        for query in queries:
            assert any(value > 0 for _, value in ask(query)), query


def test_the_dashboards_variables_have_values(ask):
    variables = json.loads((DASHBOARDS / "billet-fleet.json").read_text())["templating"]["list"]
    values = {}
    for variable in variables:
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        values[variable["name"]] = {row[label] for row, _ in ask(series.replace("$pool", POOL))}
    assert values == {"pool": {POOL}, "resource": {"cpu", GPU}}


def test_the_alerts_read_real_metrics_and_see_what_went_wrong_in_the_run(ask):
    for rule in RULES:
        for name in re.findall(r"billet_\w+", rule["expr"]):
            assert ask(name) or name == ONLY_AFTER_A_BUG, name
    pending = {rule["alert"] for rule in RULES if ask(rule["expr"])}
    assert pending == {
        "BilletTargetStale",
        "BilletWorkloadOverdue",
        "BilletDrift",
        "BilletFailoverAtRisk",
    }


def test_the_manual_names_every_metric(run):
    manual = (ROOT / "docs" / "operations" / "observability.md").read_text()
    assert set(re.findall(r"`(billet_\w+)`", manual)) == {
        ONLY_AFTER_A_BUG,
        *(name_of(metric) for _, metric in run.metrics),
    }


def test_every_alert_passes_its_promtool_test_and_has_a_runbook_entry():
    tests = ALERTS.with_name("alerts_test.yaml")
    command = [prometheus_tool("promtool"), "test", "rules", tests]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    cases = [
        c for test in yaml.safe_load(tests.read_text())["tests"] for c in test["alert_rule_test"]
    ]
    for rule in RULES:
        fires = {bool(c.get("exp_alerts")) for c in cases if c["alertname"] == rule["alert"]}
        assert fires == {True, False}, rule["alert"]
        page, anchor = rule["annotations"]["runbook"].split("#")
        assert anchor == rule["alert"].lower()
        assert f"\n## {rule['alert']}\n" in (ROOT / page).read_text()


def test_the_dashboards_are_current():
    generated = runpy.run_path(str(DASHBOARDS.with_name("generate.py")))["files"]()
    assert {file.name: file.read_text() for file in DASHBOARDS.iterdir()} == generated
