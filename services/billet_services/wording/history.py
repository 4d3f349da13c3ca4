"""Stays, usage and forecasts, in words."""

from billet import queries
from billet_services.formatting import amount, counted, words


def how_it_ended(stay: queries.Stay) -> str:
    """`evicted (preempt, for job-7): the rule`, `moved to b (drain): the rule`, or `not yet`."""
    if stay.ended_by is None:
        return "not yet"
    text = words(stay.ended_by)
    if stay.to:
        text += f" to {stay.to}"
    claimant = f"for {stay.for_workload}" if stay.for_workload else None
    notes = filter(None, (words(stay.reason or ""), claimant, "failed" if stay.failed else None))
    if said := ", ".join(notes):
        text += f" ({said})"
    return f"{text}: {stay.message}" if stay.message else text


def group_name(row: queries.UsageRow) -> str:
    return "(none)" if row.name is None else row.name or "(empty)"


def trend_in_words(forecast: queries.ResourceForecast) -> str:
    """`+12.5 a day`, `flat`, `unsteady, lately +40 a day`, or `too little history`."""
    if forecast.trend == "unsteady" and forecast.per_day:
        return f"unsteady, lately +{amount(forecast.per_day, forecast.resource)} a day"
    if forecast.trend not in ("growing", "falling") or forecast.per_day is None:
        return words(forecast.trend)
    sign = "+" if forecast.trend == "growing" else "-"
    return f"{sign}{amount(abs(forecast.per_day), forecast.resource)} a day"


def when_it_runs_out(forecast: queries.ResourceForecast, run_out: queries.RunOut) -> str:
    """`2027-02-03 to 2027-03-10`, `now`, or why there is no date."""
    if run_out.reached:
        return "now"
    if run_out.earliest is None:
        return "not in 3 years" if forecast.trend == "growing" else "no date"
    if run_out.latest is None:
        return f"{run_out.earliest} or later"
    if run_out.latest == run_out.earliest:
        return str(run_out.earliest)
    return f"{run_out.earliest} to {run_out.latest}"


def largest_domain(label: str) -> str:
    """The failure domain whose loss the failover reserve covers."""
    return f"the largest {'target' if label == 'name' else label}"


def verdict(forecast: queries.Forecast) -> str:
    """Whether the pool lasts until the day that was asked about. Its `doubts` go after it."""
    if count := forecast.targets_to_add:
        return f"To last until {forecast.until}, add {counted(count, 'target')}."
    if doubts(forecast):
        return f"The pool may not last until {forecast.until}."
    return f"To last until {forecast.until}, no target need be added."


def doubts(forecast: queries.Forecast) -> list[str]:
    """A sentence for each resource that may run out even with the advised number of targets."""
    return [doubt for one in forecast.resources if (doubt := _doubt_about(one, forecast))]


def _doubt_about(one: queries.ResourceForecast, forecast: queries.Forecast) -> str | None:
    name, run_out, until = one.resource, one.at_ceiling, forecast.until
    ends_early = run_out.reached or (until and run_out.earliest and run_out.earliest <= until)
    if one.target_size is None and ends_early:
        when = when_it_runs_out(one, run_out)
        return f"The shared resource {name} runs out {when}, and more targets will not help."
    if run_out.days_at_limit:
        days = f"{run_out.days_at_limit} of the last {len(forecast.days)} days"
        return f"{name} was at the limit on {days}, so more may be wanted than the trend shows."
    if run_out.reached:
        return f"{name} is at the limit now, so more may be wanted than the trend shows."
    if one.trend == "unsteady":
        return f"{name} follows no straight line, so it may run out sooner than the trend shows."
    return None
