"""What a page is given: its address, its pool's summary, and the ways to ask Billet."""

from collections.abc import Awaitable, Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from billet.queries import Summary
from billet_services.console.query_cache import QueryCache
from billet_services.console.slow_queries import SlowQueries
from billet_services.web.bus import Bus

Answer = TypeVar("Answer")
Content = dict[str, Any]


@dataclass(frozen=True)
class Sources:
    """Each has slots of its own, so that a slow query of one kind holds up no other kind."""

    cache: QueryCache
    estimates: SlowQueries
    sums: SlowQueries
    """Usage and forecasts, which add up a period's stays."""

    @classmethod
    def on(cls, bus: Bus) -> Self:
        return cls(
            QueryCache(bus),
            estimates=SlowQueries(bus, rest_s=5, patience_s=1),
            sums=SlowQueries(bus, rest_s=30, patience_s=3),
        )


@dataclass(frozen=True)
class PageContext:
    sources: Sources
    summary: Summary
    query: Mapping[str, str]
    """The parameters of the URL, from its path and its query string."""

    async def ask(
        self, question: Callable[..., Awaitable[Answer]], *args: Hashable, **kwargs: Hashable
    ) -> Answer:
        return await self.sources.cache.ask(self.summary.pool, question, *args, **kwargs)

    def text(self, name: str) -> str:
        return self.query.get(name, "").strip()

    @property
    def to_ceiling(self) -> bool:
        return self.summary.fit_against != "current"
