"""Every query by name, with the types of its request and its reply."""

from typing import Any, NamedTuple

import msgspec

from billet.errors import invalid
from billet.queries import (
    configuration,
    history,
    pool,
    reasoning,
    requests,
    status,
    targets,
    workloads,
)


class QueryTypes(NamedTuple):
    request: type[Any]
    reply: type[Any]


QUERIES = {
    "workloads": QueryTypes(requests.WorkloadsRequest, workloads.WorkloadsPage),
    "pools": QueryTypes(requests.NoRequest, pool.Pools),
    "summary": QueryTypes(requests.NoRequest, pool.Summary),
    "status": QueryTypes(requests.StatusRequest, status.Status),
    "config": QueryTypes(requests.NoRequest, configuration.Config),
    "targets": QueryTypes(requests.TargetsRequest, targets.Targets),
    "find": QueryTypes(requests.FindRequest, workloads.Found),
    "match": QueryTypes(requests.MatchRequest, workloads.Matches),
    "line": QueryTypes(requests.LineRequest, workloads.Line),
    "queues": QueryTypes(requests.NoRequest, pool.Queues),
    "show": QueryTypes(requests.ShowRequest, workloads.Shown),
    "explain": QueryTypes(requests.ExplainRequest, reasoning.Explanation),
    "warnings": QueryTypes(requests.WarningsRequest, pool.Warnings),
    "drain": QueryTypes(requests.DrainRequest, reasoning.Drain),
    "fill": QueryTypes(requests.FillRequest, reasoning.Fill),
    "plan": QueryTypes(requests.PlanRequest, reasoning.Plan),
    "without": QueryTypes(requests.WithoutRequest, reasoning.Without),
    "rebalance": QueryTypes(requests.RebalanceRequest, reasoning.Rebalancing),
    "history": QueryTypes(requests.HistoryRequest, history.Stays),
    "stays": QueryTypes(requests.StaysRequest, history.Stays),
    "usage": QueryTypes(requests.UsageRequest, history.UsageReport),
    "forecast": QueryTypes(requests.ForecastRequest, history.Forecast),
}


def read_request(name: str, fields: dict[str, Any], *, from_text: bool = False) -> Any:
    """A query's request, in which null means absent. Raises `Rejected`.

    With `from_text`, numbers and booleans may be given as text, as they are in a URL.
    """
    stated = {field: value for field, value in fields.items() if value is not None}
    try:
        return msgspec.convert(stated, QUERIES[name].request, strict=not from_text)
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        raise unreadable_request(name, error) from None


def unreadable_request(name: str, error: Exception) -> Exception:
    known = ", ".join(QUERIES[name].request.__struct_fields__) or "no fields"
    return invalid(
        f"the request cannot be read ({str(error)[:200]}); send a JSON object with {known}"
    )
