"""Builds the console's URLs, and reads their query parameters."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from urllib.parse import urlencode

from billet.errors import invalid, quoted

PAGE_ROWS = 50


@dataclass(frozen=True)
class Links:
    pool: str
    path: str
    query: Mapping[str, str]
    grafana_url: str

    def to(self, path: str = "", /, **query: object) -> str:
        return _url(f"/pools/{self.pool}/{path}".rstrip("/"), query)

    def workload(self, workload: str) -> str:
        # The ID is not in the path, where browsers and proxies would normalise slashes and dots.
        return self.to("workload", id=workload)

    def target(self, name: str) -> str:
        return self.to(f"targets/{name}")

    def here(self, **changes: object) -> str:
        """This page's URL with some parameters changed. Paging restarts unless they say where."""
        return _url(self.path, {**self.query, "page": None, "after": None, **changes})

    def here_as(self, suffix: str) -> str:
        return _url(f"{self.path.rstrip('/')}.{suffix}", self.query)

    def trace(self, trace_id: str) -> str:
        query = {
            "refId": "A",
            "datasource": {"type": "tempo", "uid": "tempo"},
            "queryType": "traceql",
            "query": trace_id,
        }
        pane = {"datasource": "tempo", "queries": [query], "range": {"from": "now-7d", "to": "now"}}
        panes = json.dumps({"a": pane}, separators=(",", ":"))
        return _url(f"{self.grafana_url}/explore", {"schemaVersion": 1, "panes": panes})


def _url(path: str, query: Mapping[str, object]) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


def number_in(query: Mapping[str, str], name: str) -> int:
    """A number from 1 up, or 0 if there is none."""
    text = query.get(name, "")
    if text and not re.fullmatch("[1-9][0-9]{0,5}", text):
        raise invalid(f"`{name}` is {quoted(text)}; give a whole number from 1 to 999999")
    return int(text or 0)


def choice_in(query: Mapping[str, str], name: str, choices: tuple[str, ...]) -> str:
    text = query.get(name, "")
    if text and text not in choices:
        raise invalid(f"`{name}` is {quoted(text)}; use one of {', '.join(choices)}")
    return text


def date_in(query: Mapping[str, str], name: str) -> date | None:
    if not (text := query.get(name, "").strip()):
        return None
    with suppress(ValueError):
        if 2000 <= (day := date.fromisoformat(text)).year < 3000:
            return day
    raise invalid(f"`{name}` is {quoted(text)}; give a date from 2000 on, like 2026-11-01")


def offset_in(query: Mapping[str, str]) -> int:
    return max(0, number_in(query, "page") - 1) * PAGE_ROWS
