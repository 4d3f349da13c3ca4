"""The forecast, on generated histories."""

from datetime import timedelta

import numpy as np
import pytest

from billet import Rejected
from billet_scheduling.model.time import NEVER, to_datetime
from billet_scheduling.views.forecast import fleet_of, forecast, whole_days
from billet_scheduling.views.periods import DAY, HOUR, last_day
from billet_scheduling.views.usage import Page, UsageSums
from billet_services.wording.history import doubts, verdict
from tests.support.sandbox import START_US, Sandbox

TODAY = to_datetime(START_US).date()
MIDNIGHT = START_US // DAY * DAY
DAYS = np.arange(-30, 1000)
HISTORIES = 300


def forecast_of(box, daily, until=None, *, groups=(None,), resource="gpu"):
    """`daily` has what each group held on each of the last days."""
    sums = UsageSums(whole_days(START_US, 0), HOUR)
    begins = [MIDNIGHT + day * DAY for day in range(-len(daily), 0)]
    stays = [
        (group, f'{{"{resource}": {round(held * 1000)}}}', begin, begin + DAY, -1, False, False)
        for begin, held in zip(begins, daily, strict=True)
        for group in groups
    ]
    if stays:
        sums.add(Page(*zip(*stays, strict=True)))
    return forecast(fleet_of(box.pool), sums, START_US, last_day(until, START_US))


def gpu_forecast(*arguments, **options):
    return forecast_of(*arguments, **options).resources[0]


def a_fleet(targets=10, gpus=100, zones=10**6, **policy):
    box = Sandbox(**policy)
    for n in range(targets):
        box.report(f"t{n}", {"gpu": gpus}, labels={"zone": f"z{n % zones}"})
    return box


def generated(dice, growth):
    """A load with a weekly cycle, without noise and with it. The noise may last for days."""
    line = dice.uniform(300, 600) + growth * DAYS
    is_weekend = (DAYS + dice.integers(7)) % 7 < 2
    cycle = is_weekend if dice.random() < 0.5 else np.sin(DAYS * 2 * np.pi / 7 + dice.uniform(0, 7))
    true = line * (1 - dice.uniform(0.02, 0.25) * cycle)
    alike, noise = dice.choice((0, 0.3, 0.6)), dice.normal(0, dice.uniform(2, 15), len(DAYS))
    lasting = np.convolve(noise, alike ** np.arange(30))[: len(DAYS)] * np.sqrt(1 - alike**2)
    return true, true + lasting


def first_day_at(load, limit):
    return TODAY + timedelta(int(np.argmax(load[30:] >= limit)))


def test_the_range_holds_the_true_date_nine_times_in_ten():
    """A history that gets no range, or one with no end, counts as a miss."""
    dice, box, hits, widths = np.random.default_rng(17), a_fleet(), np.zeros(2), []
    for _ in range(HISTORIES):
        true, noisy = generated(dice, growth=dice.uniform(2, 8))
        told = gpu_forecast(box, noisy[:30]).at_ceiling
        if told.latest:
            hits += [told.earliest <= first_day_at(x, 1000) <= told.latest for x in (true, noisy)]
            widths.append((told.latest - told.earliest).days / ((told.expected - TODAY).days + 1))
    print(f"of the trend, and of the noisy load: {hits / HISTORIES}; width {np.median(widths):.2f}")
    assert min(hits) >= 0.9 * HISTORIES
    # A range can always be made to hold the date by being useless.
    assert np.median(widths) < 0.75


def test_a_flat_history_gives_no_date():
    dice, box = np.random.default_rng(17), a_fleet()
    loads = [generated(dice, growth=0)[1][:30] for _ in range(HISTORIES)]
    dated = [load for load in loads if gpu_forecast(box, load).at_ceiling.earliest]
    print(f"{len(dated)} of {HISTORIES} noisy ones have a date")
    assert len(dated) <= HISTORIES / 100
    told = gpu_forecast(box, [999.9] * 30, until="90d")
    assert (told.trend, told.at_ceiling.earliest, told.at_ceiling.targets_to_add) == (
        "flat",
        None,
        0,
    )


def test_steady_growth_gives_its_date_and_the_targets_to_add():
    told = gpu_forecast(a_fleet(), [595 + 10 * day for day in range(-30, 0)], until="60d")
    run_out = told.at_ceiling
    assert (told.trend, told.per_day, told.keeping_reserve) == ("growing", 10, None)
    assert run_out.earliest == run_out.expected == run_out.latest == TODAY + timedelta(41)
    assert run_out.targets_to_add == 2
    assert told.projected[-1].expected == 1195


MONTH = np.arange(30)
SHAPES = {
    "flat, then steep": 100 + 40 * np.maximum(0, MONTH - 15),
    "a tenth more each day": 50 * 1.1**MONTH,
    "a ramp in the last ten days": 100 + 60 * np.maximum(0, MONTH - 20),
    "a step": np.where(MONTH < 15, 300, 700),
    "a ramp that levels off": np.minimum(100 + 50 * MONTH, 900),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("noise", [0, 0.01, 0.04])
def test_a_load_that_no_line_fits_is_unsteady_and_never_gets_an_all_clear(shape, noise):
    daily = SHAPES[shape] * np.random.default_rng(17).normal(1, noise, 30)
    told = forecast_of(a_fleet(targets=100), daily, until="1d")
    assert (told.resources[0].trend, told.targets_to_add) == ("unsteady", None)
    assert "may not last" in verdict(told) and "no straight line" in doubts(told)[0]


def test_growth_that_began_lately_gets_its_date_from_the_latest_days():
    told = gpu_forecast(a_fleet(), SHAPES["a ramp in the last ten days"] + 5, until="9d")
    assert (told.per_day, told.at_ceiling.expected) == (60, TODAY + timedelta(5))
    assert told.at_ceiling.targets_to_add == 3


def test_a_load_that_reaches_the_ceiling_each_weekday_gets_no_all_clear():
    told = forecast_of(a_fleet(), np.where(MONTH % 7 < 5, 1000, 400), until="90d")
    assert "may not last" in verdict(told)
    assert "gpu was at the limit on 22 of the last 30 days" in doubts(told)[0]
    assert "no target need be added" in verdict(forecast_of(a_fleet(), [900] * 30, until="90d"))


def test_a_shared_resource_that_runs_out_is_named():
    box = a_fleet()
    box.report("t0", {"gpu": 100}, shared={"disk": {"capacity": 100}})
    told = forecast_of(box, range(50, 80), until="90d", resource="disk")
    assert "may not last" in verdict(told)
    assert f"disk runs out {TODAY + timedelta(20)}" in doubts(told)[0]
    assert not doubts(forecast_of(box, range(50, 80), until="10d", resource="disk"))


def test_the_targets_for_two_models_add_up():
    box = Sandbox(models={"gpu": "model"})
    for model, targets in (("a100", 1), ("t4", 1), ("idle", 20)):
        for n in range(targets):
            box.report(f"{model}-{n}", {"gpu": 100}, labels={"model": model})
    told = forecast_of(box, range(30, 60), until="500d", groups=["gpu:a100", "gpu:t4"])
    assert [one.at_ceiling.targets_to_add for one in told.resources] == [0, 5, 0, 5]
    assert verdict(told).endswith("add 10 targets.")


def test_a_falling_load_gives_no_date():
    told = gpu_forecast(a_fleet(), range(900, 600, -10))
    assert (told.trend, told.at_ceiling.earliest) == ("falling", None)


@pytest.mark.parametrize(
    ("zones", "limit", "to_add"),
    [
        pytest.param(10, 900, 3, id="each target is a domain"),
        pytest.param(2, 500, 14, id="two zones"),
        pytest.param(3, 600, 8, id="zones of four, three and three"),
        pytest.param(1, 0, 14, id="one zone, which needs a second"),
    ],
)
def test_the_reserve_is_the_largest_domain_also_once_targets_are_added(zones, limit, to_add):
    box = a_fleet(zones=zones, survive_loss_of="zone")
    told = gpu_forecast(box, [595 + 10 * day for day in range(-30, 0)], until="60d")
    assert (told.keeping_reserve.limit, told.keeping_reserve.targets_to_add) == (limit, to_add)


def test_the_ceiling_counts_and_so_does_what_is_reported_beyond_the_workloads():
    box = Sandbox()
    box.adopt("w", box.report("t", {"gpu": 400})["target"], {"gpu": 100})
    box.report("t", {"gpu": 400}, ceiling={"gpu": 1000}, requested={"gpu": 300}, ready=["w"])
    told = gpu_forecast(box, range(70, 100))
    assert (told.taken, told.at_ceiling.limit, told.peaks[-1]) == (300, 1000, 299)


@pytest.mark.parametrize("models", [{}, {"gpu": "model"}])
def test_what_runs_on_a_target_that_does_not_check_a_resource_fills_no_other(models):
    box = Sandbox(models=models)
    box.send("target.configured", name="unchecked", overcommit={"gpu": 0})
    for name in ("checked", "unchecked"):
        box.report(name, {"gpu": 100}, labels={"model": "t4"})
    box.adopt("small", "checked", {"gpu": 30})
    box.adopt("large", "unchecked", {"gpu": 500})
    told = forecast_of(box, [530] * 30, until="90d", groups=["gpu:t4"])
    assert len(told.resources) == 1 + len(models)
    for one in told.resources:
        assert (one.taken, one.peaks[-1], one.at_ceiling.reached) == (30, 30, False)
    assert told.targets_to_add == 0


def test_a_resource_that_is_full_now_says_so():
    box = a_fleet(targets=1)
    box.request("w", {"gpu": 100})
    assert gpu_forecast(box, []).at_ceiling.reached


def test_each_model_has_its_own_forecast():
    box = Sandbox(models={"gpu": "model"})
    for model in ("a100", "t4"):
        box.report(model, {"gpu": 100}, labels={"model": model})
    told = forecast_of(box, range(30, 60), groups=["gpu:a100"])
    trends = {one.resource: one.trend for one in told.resources}
    assert trends == {"gpu": "growing", "gpu:a100": "growing", "gpu:t4": "flat"}


@pytest.mark.parametrize("days", range(14, 29))
def test_each_length_of_history_is_fitted_without_a_singular_matrix(days, monkeypatch):
    """Whether NumPy refuses one depends on the processor's rounding."""
    invert = np.linalg.inv

    def strictly(matrix):
        assert np.linalg.matrix_rank(matrix) == len(matrix)
        return invert(matrix)

    monkeypatch.setattr(np.linalg, "inv", strictly)
    told = gpu_forecast(a_fleet(), [100 + 10 * day for day in range(days + 1)])
    assert (len(told.peaks), told.trend, told.per_day) == (days, "growing", 10)


def test_too_little_history_gives_no_date_and_no_advice():
    told = forecast_of(a_fleet(), range(100, 240, 10), until="30d")
    [gpu] = told.resources
    assert (len(told.days), gpu.trend) == (13, "too_little_history")
    assert (gpu.at_ceiling.earliest, gpu.at_ceiling.targets_to_add) == (None, None)


def test_the_stays_that_an_upgrade_opened_are_not_taken_for_growth():
    """Before it, only the workloads that still ran have a stay."""
    sums = UsageSums(whole_days(START_US, complete_since=START_US - HOUR), HOUR)
    survivors = [
        (None, '{"gpu": 8000}', MIDNIGHT - day * DAY, NEVER, -1, False, False) for day in range(40)
    ]
    sums.add(Page(*zip(*survivors, strict=True)))
    [gpu] = forecast(fleet_of(a_fleet().pool), sums, START_US, None).resources
    assert gpu.trend == "too_little_history"


@pytest.mark.parametrize(("until", "said"), [("2020-01-01", "has passed"), ("2000d", "3 years")])
def test_a_date_that_cannot_be_forecast_is_refused(until, said):
    with pytest.raises(Rejected, match=said):
        last_day(until, START_US)
