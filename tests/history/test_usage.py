"""The arithmetic of `usage`, and the times that it takes."""

import random

import pytest

from billet import Rejected, queries
from billet_scheduling.model.time import NEVER, SECOND
from billet_scheduling.views.periods import DAY, HOUR, Period, period_of
from billet_scheduling.views.usage import Page, UsageSums, check_grouping, step_of

NOW = 20_000 * DAY


def a_stay(began_h, ended_h, *, group="q", gpu=1, waited_s=-1, evicted=False, lost=False):
    ended = NEVER if ended_h is None else int(ended_h * HOUR)
    size = f'{{"gpu": {gpu * 1000}}}'
    return group, size, int(began_h * HOUR), ended, waited_s * SECOND, evicted, evicted or lost


def usage(*pages, hours=(10, 20), step_us=None, **request):
    sums = UsageSums(Period(*(hour * HOUR for hour in hours)), step_us)
    for stays in pages:
        sums.add(Page(*zip(*stays, strict=True)))
    return sums.report(queries.UsageRequest(**request), 0)


def test_stays_are_cut_at_the_edges_and_the_largest_group_comes_first():
    report = usage([a_stay(5, 12), a_stay(18, None, gpu=2)], [a_stay(0, 30, group="r", gpu=8)])
    assert [(row.name, row.hours) for row in report.rows] == [("r", {"gpu": 80}), ("q", {"gpu": 6})]
    assert report.total.hours == {"gpu": 86}


def test_the_total_covers_the_rows_that_a_limit_leaves_out():
    report = usage([a_stay(10, 11, group=f"q{n}", gpu=n) for n in (1, 2, 3)], offset=1, limit=1)
    assert ([row.name for row in report.rows], report.groups) == (["q2"], 3)
    assert report.total.hours == {"gpu": 6}


def test_waits_count_where_they_ended():
    placed_before = a_stay(5, 15, waited_s=9999)
    others = [a_stay(11, 12, waited_s=n) for n in range(1, 41)]
    report = usage([placed_before, *others, a_stay(11, 12, group="r", waited_s=7), a_stay(11, 12)])
    assert [row.waits for row in report.rows] == [
        queries.WaitTimes(count=40, median_s=20.5, p95_s=38),
        queries.WaitTimes(count=1, median_s=7, p95_s=7),
    ]


def test_an_eviction_counts_in_its_own_period_and_its_lost_hours_in_theirs():
    stays = [a_stay(8, 12, lost=True), a_stay(12, 13, evicted=True), a_stay(19, 25, evicted=True)]
    total = usage([*stays, a_stay(10, 20)]).total
    assert (total.evictions, total.lost_hours, total.hours) == (1, {"gpu": 4}, {"gpu": 14})


def test_each_step_of_a_series_is_the_usage_of_that_step_alone():
    dice = random.Random(1)
    spans = [sorted((dice.uniform(5, 25), dice.uniform(5, 25))) for _ in range(60)]
    stays = [a_stay(*span, group=dice.choice("ab"), gpu=dice.randint(1, 8)) for span in spans]
    report = usage(stays[:20], stays[20:], step_us=3 * HOUR)
    steps = ((10, 13), (13, 16), (16, 19), (19, 20))
    for row in report.rows:
        own = [stay for stay in stays if stay[0] == row.name]
        means = [usage(own, hours=step).total.hours["gpu"] / (step[1] - step[0]) for step in steps]
        assert row.series["gpu"] == pytest.approx(means)


def test_a_series_for_each_of_very_many_groups_is_refused():
    with pytest.raises(Rejected, match="use a longer step, or another `by`"):
        usage([a_stay(10, 11, group=f"w{n}") for n in range(5000)], step_us=20 * SECOND)


def test_a_period_with_no_stay_has_no_row():
    report = usage(step_us=HOUR)
    assert (report.rows, report.total.hours, len(report.steps)) == ([], {}, 10)


@pytest.mark.parametrize(
    ("since", "until", "days"),
    [
        (None, None, (19_970, 20_000)),
        ("7d", "2999-01-01", (19_993, 20_000)),
        ("2024-10-01", "2024-10-02T02:00+02:00", (19_997, 19_998)),
        (None, " 2024-10-01 00:00:00 ", (19_967, 19_997)),
    ],
)
def test_a_period_is_given_by_dates_times_or_durations_and_ends_by_now(since, until, days):
    assert period_of(since, until, NOW) == tuple(day * DAY for day in days)


@pytest.mark.parametrize(
    ("ask", "said"),
    [
        (lambda: period_of("2024", None, NOW), "since: '2024' is not a time"),
        (lambda: period_of("1.10.2024", None, NOW), "write it like 2026-11-01"),
        (lambda: period_of(None, "0001-01-01T00:00+05:00", NOW), "until: .* is not a time"),
        (lambda: period_of("2024-10-02", "2024-10-01", NOW), "is not before until"),
        (lambda: period_of("2030-01-01", None, NOW), "is not before now"),
        (lambda: period_of("2024-10-01", "2024-10-01", NOW), "until is not included"),
        (lambda: period_of("2030-01-01T00:00+09:00", None, NOW), "'2030-01-01T00:00.09:00' is"),
        (lambda: period_of(None, "1970-01-01", NOW), "until: .* is before any history"),
        (lambda: period_of("4000d", None, NOW), "since: .* use 3650d or less"),
        (lambda: period_of("2024-10-01T08:00:00 02:00", None, NOW), "in a URL, . is %2B"),
        (lambda: check_grouping("team"), "or metadata.KEY"),
        (lambda: check_grouping("metadata.\0"), "NUL"),
        (lambda: step_of("0s", Period(0, DAY)), "use a longer one"),
    ],
)
def test_a_slip_is_refused_with_its_fix(ask, said):
    with pytest.raises(Rejected, match=said):
        ask()
