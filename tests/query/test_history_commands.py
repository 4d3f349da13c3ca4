"""`billet history`, `billet usage` and `billet forecast`, and the timeline of `billet show`."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta

import pytest

import billet
from billet_services import usage_export
from billet_services.embedded.child import wait_for

FORMULA = '=HYPERLINK("http://a.invalid";"é")'
STORY = f"""
{{type: pool.configured, models: {{gpu: model}}}}
---
{{type: queue.configured, name: org}}
---
{{type: queue.configured, name: red, parent: org}}
---
{{type: queue.configured, name: blue}}
---
{{type: capacity.reported, target: a, capacity: {{gpu: 8}}, labels: {{model: a100}}}}
---
type: workload.requested
workload: Train-1
queue: red
resources: {{gpu: 8}}
preemptible: true
metadata: {{"cost.centre": '{FORMULA}'}}
---
{{type: workload.requested, workload: idle, queue: blue}}
"""


@pytest.fixture
def evicted(run):
    """`Train-1` was evicted for `urgent`, which is over, and has its place again."""

    def apply(text):
        run("apply", "-f", "-", input=text)

    apply(STORY)
    urgent = "workload: urgent, queue: red, resources: {gpu: 8}, priority: 9, preemptible: true"
    apply(f"{{type: workload.requested, {urgent}}}")
    attempt = json.loads(run("show", "Train-1", "--json").stdout)["attempt"]
    apply(f"{{type: workload.stopped, workload: Train-1, attempt: {attempt}}}")
    run("report", "a", "--capacity", "gpu=8", "--label", "model=a100")
    assert wait_for(lambda: "urgent is placed" in run("show", "urgent").stdout, 20)
    run("release", "urgent")
    run("report", "a", "--capacity", "gpu=8", "--label", "model=a100")
    assert wait_for(lambda: "Train-1 is placed" in run("show", "Train-1").stdout, 20)


def test_an_eviction_is_in_history_in_the_timeline_and_in_usage(run, evicted):
    by_its_end = run("history", "ain-1")
    assert "the history of Train-1" in by_its_end.stderr
    first, second = by_its_end.stdout.splitlines()[1:]
    assert "evicted (preempt, for urgent)" in first and "gpu=8 gpu:a100" in first
    assert second.endswith("not yet")
    assert "evicted" in run("show", "Train-1").stdout
    assert "no workload 'nobody'" in run("history", "nobody", code=1).stderr

    report = json.loads(run("usage", "--json").stdout)
    red, blue = report["rows"]
    assert (red["name"], red["evictions"], red["waits"]["count"]) == ("red", 1, 2)
    assert 0 < red["lost_hours"]["gpu"] < red["hours"]["gpu"] and blue["hours"] == {}
    assert "gpu:a100" in run("usage", "--by", "model").stdout
    assert "blue" not in (below := run("usage", "--queue", "ORG").stdout) and "red" in below
    assert (
        "nothing had a place"
        in run("usage", "--since", "2020-01-01", "--until", "2020-02-01").stdout
    )
    assert "is not a time" in run("usage", "--since", "last month", code=2).stderr
    same_day = run("usage", "--since", "2020-01-01", "--until", "2020-01-01", code=2)
    assert "until is not included" in same_day.stderr
    assert "no queue 'rde'" in run("usage", "--queue", "rde", code=1).stderr
    assert "nothing had a place" in run("usage", "--queue", "default").stdout


def test_csv_has_every_row_and_keeps_a_formula_as_text(run, evicted, monkeypatch):
    monkeypatch.setattr(usage_export, "_FIRST_ROWS", 1)
    written = run("usage", "--by", "metadata.cost.centre", "--csv").stdout_bytes
    rows = list(csv.DictReader(io.StringIO(written.decode("utf-8-sig"))))
    assert {row["metadata.cost.centre"] for row in rows} == {"(none)", f"'{FORMULA}"}
    assert written.startswith(b"\xef\xbb\xbf") and all(float(row["gpu_hours"]) for row in rows)


@pytest.mark.parametrize(("most_rows", "offsets"), [(99, [0, 2]), (4, [0, 2, 2, 6])])
async def test_a_whole_report_takes_as_few_replies_as_fit(client, monkeypatch, most_rows, offsets):
    names, asked, usage = [f"w{n}" for n in range(10)], [], client.usage
    await client.report("a", billet.CapacityReported(observed_at=datetime.now(UTC)))
    for name in names:
        await client.send(billet.WorkloadRequested(workload=name, running_on="a"))

    async def with_small_replies(*, offset=0, limit, **others):
        asked.append(offset)
        if limit > most_rows:
            raise billet.Rejected("too_large", "the reply is over the limit")
        return await usage(offset=offset, limit=limit, **others)

    monkeypatch.setattr(usage_export, "_FIRST_ROWS", 2)
    monkeypatch.setattr(client, "usage", with_small_replies)
    report = await usage_export.whole_report(client, since=None, until=None, by="workload")
    assert ([row.name for row in report.rows], asked) == (names, offsets)


async def test_the_client_pages_through_stays_and_gets_a_series(client):
    await client.report(
        "a", billet.CapacityReported(observed_at=datetime.now(UTC), capacity={"cpu": 8})
    )
    for _ in range(3):
        await client.send(
            billet.WorkloadRequested(workload="w", resources={"cpu": 2}, running_on="a")
        )
        await client.release("w")

    newest = await client.history("W", limit=2)
    rest = await client.history("W", after=newest.next)
    assert rest.next is None and (newest.stays + rest.stays)[::-1] == await client.all_stays()
    assert (await client.stays(after=(await client.stays(limit=2)).next)).stays == rest.stays
    report = await client.usage(since=datetime.now(UTC) - timedelta(minutes=150), step="1h")
    assert [mean > 0 for mean in report.total.series["cpu"]] == [False, False, True]
    with pytest.raises(billet.Rejected, match="give the `next`"):
        await client.stays(after="1.2")


def test_a_new_pool_has_too_little_history_for_a_forecast(run):
    assert "has passed" in run("forecast", "--until", "2020-01-01", code=2).stderr
    assert "has reported any capacity" in run("forecast").stdout
    run("apply", "-f", "-", input=STORY)
    said = " ".join(run("forecast", "--until", "90d").stdout.split())
    assert "gpu 8 8 too little history now" in said and "A forecast needs 14" in said
