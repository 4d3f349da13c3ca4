"""The demo's story. It plays the agents, the requester and the provisioner; Billet decides.

Every outcome that it prints is read from an event or from a query.
"""

import asyncio
import textwrap
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TypeVar

from rich.text import Text

import billet
from billet_services.cli.read.targets import show_targets
from billet_services.formatting import counted, printable
from billet_services.wording.starts import start_in_brief

Kind = TypeVar("Kind", bound=billet.WorkloadEvent)

NICS = 3
BURST = 6
DURATION = "2h"
LARGE = "hcp-large"
PAUSE_S = 1.5
TIMEOUT_S = 30


@dataclass
class Cluster:
    """A management cluster, as its agent would see it."""

    name: str
    nics: int
    ceiling: int
    guests: list[str]
    promised: dict[str, int] = field(default_factory=dict)
    """The NICs of each control plane that is on its way here."""

    @property
    def shard(self) -> str:
        return self.name.replace("mc", "shard")

    @property
    def needed(self) -> int:
        return NICS * len(self.guests) + sum(self.promised.values())

    def report(self) -> billet.CapacityReported:
        return billet.CapacityReported(
            observed_at=datetime.now(UTC),
            capacity={"nic": self.nics},
            ceiling={"nic": self.ceiling},
            usage={"nic": NICS * len(self.guests)},
            ready=self.guests,
        )


class Story:
    def __init__(self, client: billet.Client, events: AsyncIterator[billet.AnyEvent]) -> None:
        from rich.console import Console  # Slow to load, and `billet --help` imports this module.

        self._client = client
        self._events = events
        self._received: list[billet.AnyEvent] = []
        self._console = Console(markup=False, emoji=False, highlight=False)
        self._chapters = 0
        self._clusters = {
            cluster.name: cluster
            for cluster in (
                Cluster("mc-1", nics=12, ceiling=16, guests=["old-1", "old-2"]),
                Cluster("mc-2", nics=9, ceiling=14, guests=["old-3"]),
                Cluster("mc-3", nics=6, ceiling=10, guests=["old-4"]),
            )
        }

    async def tell(self, closing_line: str) -> None:
        await self._clusters_report()
        await self._a_burst_arrives()
        await self._one_has_to_wait()
        await self._a_pin_is_ignored()
        await self._reports_take_over()
        await self._chapter("The fleet")
        await show_targets(self._client)
        self._console.print(f"\n{closing_line}")

    async def _clusters_report(self) -> None:
        await self._chapter(
            "Three management clusters report their capacity",
            f"A hosted control plane needs {NICS} NICs. A cluster can scale up, to a ceiling.",
        )
        await self._client.configure(
            # Nobody reports after the story, and its pool may be looked at for a while.
            billet.PoolConfigured(default_resources={"nic": NICS}, report_ttl="24h")
        )
        for cluster in self._clusters.values():
            await self._client.configure(
                billet.TargetConfigured(name=cluster.name, shard=cluster.shard)
            )
            await self._client.report(cluster.name, cluster.report())
            runs = counted(len(cluster.guests), "control plane")
            self._line(cluster.name, f"{cluster.nics:2} NICs now, {cluster.ceiling} at most", runs)

    async def _a_burst_arrives(self) -> None:
        await self._chapter(
            f"A burst of {BURST} control planes is requested",
            f"They are for tests, and will last {DURATION}. No report shows them yet, so each "
            "decision reserves its NICs as it is made.",
        )
        names = [f"hcp-{number}" for number in range(1, BURST + 1)]
        requests = (billet.WorkloadRequested(workload=name, duration=DURATION) for name in names)
        async for _ in self._client.send_all(requests):
            pass
        for name in names:
            placed = await self._wait_for(billet.WorkloadPlaced, name)
            self._record_placement(placed)

    async def _one_has_to_wait(self) -> None:
        await self._chapter(
            f"A large one needs {2 * NICS} NICs",
            "The reports still show room for it. Billet knows that the room is promised.",
        )
        state = await self._client.place(LARGE, {"nic": 2 * NICS})
        if not isinstance(state, billet.WorkloadWaiting):
            raise billet.BilletError(f"{LARGE} should have to wait, but it is {state.phase}")
        self._line(LARGE, "waits", state.message, style="yellow")
        why = await self._client.explain(LARGE)
        start = start_in_brief(why, why.time or state.time)
        self._line(LARGE, f"estimated start: {start}", "unless room comes free sooner", "yellow")

    async def _a_pin_is_ignored(self) -> None:
        intended, actual = [c for c in self._clusters.values() if c.needed + NICS <= c.ceiling][:2]
        stray, nics = intended.promised.popitem()
        actual.promised[stray] = nics
        await self._chapter(
            "The provisioner ignores a pin, and Billet heals",
            f"{stray} was pinned to {intended.shard}, but is created on {actual.shard}. Its "
            f"reservation follows it, and that makes room on {intended.name}.",
        )
        for cluster in self._clusters.values():
            for name in cluster.promised:
                await self._client.send(
                    billet.WorkloadProvisioned(workload=name, shard=cluster.shard)
                )
        drifted = await self._wait_for(billet.WorkloadDrifted, stray)
        self._line(stray, f"drifted to {drifted.target}", f"from {drifted.intended}", "magenta")
        self._record_placement(await self._wait_for(billet.WorkloadPlaced, LARGE))

    async def _reports_take_over(self) -> None:
        await self._chapter(
            "The next reports take over from the reservations",
            "The clusters have scaled up. What they show is no longer reserved, so nothing "
            f"counts twice. Only {LARGE} is still on its way.",
        )
        for cluster in self._clusters.values():
            cluster.nics = max(cluster.nics, cluster.needed)
            arrived = sorted(cluster.promised.keys() - {LARGE})
            cluster.guests += arrived
            await self._client.report(cluster.name, cluster.report())
            running = [await self._wait_for(billet.WorkloadRunning, name) for name in arrived]
            self._line(cluster.name, f"runs {', '.join(e.workload for e in running)}", "", "green")

    async def _wait_for(self, kind: type[Kind], workload: str) -> Kind:
        """Return the event of this kind about a workload, waiting for it if it has not come."""
        try:
            async with asyncio.timeout(TIMEOUT_S):
                while True:
                    for event in self._received:
                        if isinstance(event, kind) and event.workload == workload:
                            return event
                    self._received.append(await anext(self._events))
        except TimeoutError:
            raise billet.Unavailable(
                f"no {kind.__struct_config__.tag} came for {workload} in {TIMEOUT_S} s; "
                "see whether all five services run, with `billet doctor`"
            ) from None

    async def _chapter(self, title: str, words: str = "") -> None:
        if self._chapters and self._console.is_terminal:
            await asyncio.sleep(PAUSE_S)  # Give the viewer time to read.
        self._chapters += 1
        self._console.print(f"\n{self._chapters}. {title}", style="bold")
        for line in textwrap.wrap(words, min(self._console.width, 88) - 3):
            self._console.print(f"   {line}")
        self._console.print()

    def _record_placement(self, event: billet.WorkloadPlaced) -> None:
        self._clusters[str(event.target)].promised[event.workload] = int(event.resources["nic"])
        note = "which must scale up" if event.needs_scale_up else ""
        self._line(event.workload, f"placed on {event.target}", note, style="green")

    def _line(self, name: str, outcome: str, note: str, style: str = "") -> None:
        line = Text.assemble((f"     {name:11}", "cyan"), (printable(outcome), style))
        if note:
            line.append(f"  ({printable(note)})", "dim")
        self._console.print(line, soft_wrap=True)
