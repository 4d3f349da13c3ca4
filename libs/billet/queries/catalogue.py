"""Every query by name, with the types of its request and its reply."""

from typing import Any, NamedTuple

from billet.queries import reasoning, requests, views


class QueryTypes(NamedTuple):
    request: type[Any]
    reply: type[Any]


QUERIES = {
    "workloads": QueryTypes(requests.WorkloadsRequest, views.WorkloadsPage),
    "pools": QueryTypes(requests.NoRequest, views.Pools),
    "summary": QueryTypes(requests.NoRequest, views.Summary),
    "targets": QueryTypes(requests.TargetsRequest, views.Targets),
    "find": QueryTypes(requests.FindRequest, views.Found),
    "match": QueryTypes(requests.MatchRequest, views.Matches),
    "line": QueryTypes(requests.LineRequest, views.Line),
    "queues": QueryTypes(requests.NoRequest, views.Queues),
    "show": QueryTypes(requests.ShowRequest, views.Shown),
    "explain": QueryTypes(requests.ExplainRequest, reasoning.Explanation),
    "warnings": QueryTypes(requests.WarningsRequest, views.Warnings),
    "drain": QueryTypes(requests.DrainRequest, reasoning.Drain),
    "fill": QueryTypes(requests.FillRequest, reasoning.Fill),
    "plan": QueryTypes(requests.PlanRequest, reasoning.Plan),
    "without": QueryTypes(requests.WithoutRequest, reasoning.Without),
    "rebalance": QueryTypes(requests.RebalanceRequest, reasoning.Rebalancing),
}
