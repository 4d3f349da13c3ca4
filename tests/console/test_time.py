"""The pages about time: usage, the forecast, estimated starts, history and evictions."""

import asyncio
import csv
import html
import io
import json
import re
from datetime import UTC, datetime, timedelta

import pytest

import billet
from billet import subjects
from billet_scheduling.model.stay import Cause, Ending
from billet_scheduling.model.time import MINUTE, to_microseconds
from billet_scheduling.views.periods import DAY, HOUR
from billet_services.console.axes import amount_axis, time_axis
from billet_services.console.slow_queries import SlowQueries
from billet_services.console.usage_form import PeriodChoice, usage_choice_in
from billet_services.web.bus import Bus
from tests.console.fleets import jobs_with_durations, report
from tests.console.histories import a_stay, now_us, store
from tests.console.running import words_on
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("console")

RECLAIMED = Ending(cause=Cause.EVICTED, reason="reclaim", message="the rule", claimant="urgent")


@pytest.fixture
async def client(billet_url, pool_name):
    async with billet.connect(billet_url, pool=pool_name) as connected:
        yield connected


@pytest.fixture
def past(shared_billet, pool_name):
    return lambda stays: store(shared_billet.database_url, pool_name, stays)


@pytest.fixture
def filled_in(console, pool_name):
    """The words on a page, once it no longer waits for a slow query."""

    def words(path):
        page = words_on(console, f"/pools/{pool_name}{path}")
        return "Adding up" not in page and "not yet known" not in page and page

    return lambda path: eventually(lambda: words(path))


def link_on(console, path, name):
    found = re.search(f'id="{name}"[^>]* href="([^"#]*)', console.get(path).text)
    return found and html.unescape(found[1])


async def test_usage_is_cut_at_the_chosen_days_and_its_csv_has_the_same_figures(
    console, pool_name, past, filled_in
):
    day = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(9)
    at, formula = to_microseconds(day), {"team": "=1+1"}
    await past(
        [
            a_stay("long", {"gpu": 2}, at - DAY, 3 * DAY, queue="red"),
            a_stay(
                "cut",
                {"gpu": 4, "cpu": 1},
                at,
                3 * HOUR,
                queue="blue",
                ending=RECLAIMED,
                waited_us=5 * MINUTE,
                metadata=formula,
            ),
        ]
    )
    path = f"/usage?from={day.date()}&to={day.date()}&resource=gpu"
    assert "red 48 80% 0 0 0 blue 12 20% 1 5m 5m 1 12 All 2 60 100%" in await filled_in(path)
    page = console.get(f"/pools/{pool_name}{path}").text
    assert f"{day.date()} 02:45 to 03:00\nred: 2\nblue: 4<" in page
    assert f"{day.date()} 03:00 to 03:15\nred: 2\nblue: 0<" in page
    assert "Hours lost cut 12 100%" in await filled_in(f"{path}&queue=blue&by=workload")

    file = console.get(link_on(console, f"/pools/{pool_name}{path}&by=metadata&key=team", "csv"))
    assert file.headers["content-disposition"].startswith("attachment")
    rows = csv.DictReader(io.StringIO(file.text))
    assert {row["metadata.team"]: float(row["gpu_hours"]) for row in rows} == {
        "(none)": 48,
        "'=1+1": 12,
    }


async def test_many_groups_are_drawn_as_the_largest_and_the_sum_of_the_rest(
    console, pool_name, past, filled_in
):
    began = now_us() - 40 * MINUTE
    await past([a_stay(f"w{n}", {"cpu": n}, began, 30 * MINUTE) for n in range(1, 211)])
    assert "These are the 200 largest; the CSV has all 210" in await filled_in("/usage?by=workload")
    page = console.get(f"/pools/{pool_name}/usage?by=workload").text
    assert f"\nw204: 204\n(others): {sum(range(204)):,}<" in page
    assert 'aria-current="true">Hour<' in page  # That holds all of this pool's history.
    assert console.get(f"/pools/{pool_name}/usage.csv?by=workload").text.count("\n") == 1 + 210


async def test_the_forecast_leads_with_what_runs_out_first(client, past, filled_in):
    await client.report(*report("a", capacity={"cpu": 100, "gpu": 60}))
    assert "needs 14 whole days of history, and this pool has 0" in await filled_in("/forecast")
    today = now_us() // DAY * DAY
    sizes = {n: {"cpu": 5, "gpu": 40 - n + n % 2} for n in range(1, 32)}
    await past([a_stay(f"w{n}", size, today - n * DAY, DAY) for n, size in sizes.items()])
    until = datetime.now(UTC).date() + timedelta(60)
    run_out = (await client.forecast()).resources[1].at_ceiling
    page = await filled_in(f"/forecast?until={until}")
    assert run_out.earliest < run_out.latest
    assert f"runs out {run_out.earliest} to {run_out.latest} most likely" in page
    assert re.search(r"add 1 target\. gpu \+.* Range: .* cpu flat .* no date", page)
    await past([a_stay("burst", {"cpu": 95}, today - 9 * DAY, DAY)])
    assert "cpu was at the limit on 1 of the last 30 days" in await filled_in(
        f"/forecast?until={until + timedelta(1)}"
    )


async def test_the_line_and_a_workloads_page_say_when_it_starts_or_on_what_that_depends(
    client, filled_in
):
    await jobs_with_durations(client)
    line = await filled_in("/waiting")
    assert re.search(r"pretrain in (3h|2h5\dm) \(.*? UTC\) gpu-1", line)
    for words in ("sweep in 2d3h", "evaluate depends on notebook", "impatient expires first"):
        assert words in line

    for name, words in {
        "pretrain": "its planned start is",
        "sweep": "Estimated start: in 2d3h",
        "evaluate": "notebook on gpu-2, with no duration",
        "finetune": "Its duration ends in",
    }.items():

        async def says(name=name, words=words):
            return words in await filled_in(f"/workload?id={name}")

        await eventually(says)


async def test_a_workloads_whole_history_is_there_after_it_is_forgotten(console, pool_name, past):
    began, moved = now_us() - DAY, Ending(cause=Cause.MOVED, reason="drain", to="b")
    first = a_stay("Job", {"cpu": 1}, began, MINUTE, target="first", ending=RECLAIMED)
    later = (
        a_stay("Job", {"cpu": 1}, began + n * MINUTE, MINUTE, ending=moved) for n in range(1, 51)
    )
    await past([first, *later])
    pool = f"/pools/{pool_name}"

    assert words_on(console, pool).count("moved a → b drain") == 5
    for path in (f"{pool}/workload?id=job", f"{pool}/evictions"):
        assert words_on(console, path).count("drain") == 50
        older = link_on(console, path, "older")
        assert "reclaim , for urgent : the rule" in words_on(console, older)
        assert link_on(console, older, "older") is None


async def test_refreshing_a_page_of_a_changing_pool_repeats_no_slow_query(
    console, client, filled_in
):
    asked = []

    async def note(message):
        if json.loads(message.data or "{}").get("estimate", True):
            asked.append(message.subject.rpartition(".")[2])

    await client.connection.subscribe(subjects.query(client.pool, "*"), cb=note)
    await client.place("giant", {"cpu": 1})
    words_on(console, f"/pools/{client.pool}")
    await client.connection.flush()
    assert "summary" in asked and "line" not in asked  # The fleet's page needs no estimate.

    for number in range(3):
        await client.report(*report(f"node-{number}", capacity={"gpu": 1}))
        for path in ("/usage?period=7d", "/forecast"):
            await filled_in(path)
    assert (asked.count("usage"), asked.count("forecast")) == (1, 1)


async def test_nobody_waits_long_for_a_slow_query_or_at_all_for_its_renewal(billet_url):
    answers, runs = asyncio.Queue(), []

    async def slow(_client):
        runs.append(None)
        return await answers.get()

    async def quick(_client):
        return "quick"

    async with Bus.open(billet_url, "console") as bus:
        queries = SlowQueries(bus, rest_s=0, patience_s=0.01)
        assert [await queries.ask("a", slow) for _ in range(9)] == [None] * 9
        assert await eventually(lambda: queries.ask("a", quick)) == "quick"
        assert len(runs) == 1

        answers.put_nowait("old")
        await eventually(lambda: queries.ask("a", slow))

        async def is_renewing():
            assert await queries.ask("a", slow) == "old"
            return len(runs) == 2

        await eventually(is_renewing)
        assert await is_renewing()
        answers.put_nowait("new")


@pytest.mark.parametrize(
    ("query", "period"),
    [
        ({"period": "7d"}, PeriodChoice("7d", "7d", None, "120m")),
        ({"period": "month"}, PeriodChoice("month", "2027-01-01", "2027-01-02", "15m")),
        ({"period": "last-month"}, PeriodChoice("last-month", "2026-12-01", "2027-01-01", "1440m")),
        (
            {"period": "7d", "to": "2026-11-30"},
            PeriodChoice("", "2026-11-01", "2026-12-01", "1440m"),
        ),
        (
            {"from": "2025-01-01", "to": "2999-01-01"},
            PeriodChoice("", "2025-01-01", "2027-01-02", "20160m"),
        ),
    ],
)
def test_a_period_includes_its_last_day_and_has_a_step_to_match(query, period):
    assert usage_choice_in(query, datetime(2027, 1, 1, 12, tzinfo=UTC)).period == period


@pytest.mark.parametrize(
    ("length", "labels"),
    [
        (timedelta(hours=1), "23:45,Dec 1,00:15,00:30"),
        (timedelta(30), "Dec 7,Dec 14,Dec 21,Dec 28"),
        (timedelta(100), "Dec,2027,Feb,Mar"),
        (timedelta(3000), "2028,2030,2032,2034"),
    ],
)
def test_time_is_marked_at_a_few_round_places(length, labels):
    first = datetime(2026, 11, 30, 23, 40, tzinfo=UTC)
    axis = time_axis(first.timestamp(), (first + length).timestamp(), str)
    assert ",".join(map(axis.words, axis.ticks)) == labels


@pytest.mark.parametrize(
    ("largest", "resource", "labels"),
    [
        (0, "cpu", "0 0.001 0.002 0.003 0.004"),
        (3 * 2**39, "memory", "0 512Gi 1Ti 1.5Ti"),
        (5e8, "iops", "0 200M 400M 600M"),
    ],
)
def test_amounts_are_marked_in_their_own_unit(largest, resource, labels):
    axis = amount_axis(largest, resource)
    assert " ".join(map(axis.words, axis.ticks)) == labels
