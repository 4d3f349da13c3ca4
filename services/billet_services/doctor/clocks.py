"""Compares clocks with Postgres's, by which Billet judges every report and timer."""

from billet_services.doctor.findings import Finding, failed, ok, warning

_NOTICEABLE_S = 5
_REJECTED_S = 60


def offset_s(reading: float, before: float, after: float) -> float:
    """The least that another clock is ahead of ours, if it was read between these two times."""
    return reading - min(max(reading, before), after)


def judge_clock(whose: str, ahead_of_postgres_s: float) -> Finding:
    skew_s = abs(ahead_of_postgres_s)
    if skew_s <= _NOTICEABLE_S:
        return ok("clocks", f"{whose} is within {_NOTICEABLE_S} s of Postgres")
    side = "ahead of" if ahead_of_postgres_s > 0 else "behind"
    verdict = failed if skew_s > _REJECTED_S else warning
    return verdict("clocks", f"{whose} is {skew_s:,.0f} s {side} Postgres", "run NTP on both")
