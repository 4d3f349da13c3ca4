"""How the CLI and the console write stays and forecasts."""

from billet import queries
from billet_services.formatting import amount, words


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


def trend_in_words(forecast: queries.ResourceForecast) -> str:
    """`+12.5 a day`, `flat`, or `too little history`."""
    if forecast.trend not in ("growing", "falling") or forecast.per_day is None:
        return words(forecast.trend)
    sign = "+" if forecast.trend == "growing" else "-"
    return f"{sign}{amount(abs(forecast.per_day), forecast.resource)} a day"


def when_it_runs_out(forecast: queries.ResourceForecast, run_out: queries.RunOut) -> str:
    """`2027-02-03 to 2027-03-10`, `now`, or why there is no date."""
    if run_out.reached:
        return "now"
    if forecast.trend != "growing":
        return "no date"
    if run_out.earliest is None:
        return "not in 3 years"
    if run_out.latest is None:
        return f"{run_out.earliest} or later"
    if run_out.latest == run_out.earliest:
        return str(run_out.earliest)
    return f"{run_out.earliest} to {run_out.latest}"
