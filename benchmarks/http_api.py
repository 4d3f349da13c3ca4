"""Placing over HTTP, with a token that is confined to a queue, beside the Python client on NATS."""

import asyncio
import itertools
import statistics
import time
from datetime import UTC, datetime

import billet
from tests.support.api import ApiServer
from tests.support.servers import Deployment, run_billet

_TARGETS, _CONNECTIONS, _BURST, _ALONE = 1000, 100, 10_000, 300
_BODY = b'{"resources": {"cpu": 1}}'


class _Connection:
    """A bare HTTP/1.1 client, since a library's would take most of the machine."""

    def __init__(self, streams, token: str) -> None:
        (self._reader, self.writer), self._token = streams, token.encode()

    async def place(self, workload: str) -> None:
        self.writer.write(
            b"PUT /v1/pools/default/workloads/%b HTTP/1.1\r\nHost: localhost\r\n"
            b"Authorization: Bearer %b\r\nContent-Length: %d\r\n\r\n%b"
            % (workload.encode(), self._token, len(_BODY), _BODY)
        )
        head = await self._reader.readuntil(b"\r\n\r\n")
        body = await self._reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
        assert head.startswith(b"HTTP/1.1 200") and b'"workload.placed"' in body, body


async def measure(deployment: Deployment, runs: int) -> dict:
    tokens = "--tokens", deployment.folder / "tokens.yaml"
    made = run_billet("token", "create", "--role", "requester", "--queue", "default", *tokens)
    names = map("w{}".format, itertools.count())
    report = billet.CapacityReported(observed_at=datetime.now(UTC), capacity={"cpu": 1000})

    async def took_ms(place) -> float:
        began = time.perf_counter()
        await place(next(names))
        return (time.perf_counter() - began) * 1000

    async def its_share(connection: _Connection) -> None:
        for _ in range(_BURST // _CONNECTIONS):
            await connection.place(next(names))

    with ApiServer(deployment.folder, deployment.nats_url, *tokens) as api:
        connections = [
            _Connection(await asyncio.open_connection("127.0.0.1", api.port), made.stdout.strip())
            for _ in range(_CONNECTIONS)
        ]
        async with billet.connect(deployment.nats_url) as client:
            await client.configure(billet.PoolConfigured(report_ttl="1h"))
            [_ async for _ in client.send_all((f"t{n}", report) for n in range(_TARGETS))]
            # By turns, so that both meet the same noise.
            ways = connections[0].place, lambda name: client.place(name, {"cpu": 1})
            alone = [[await took_ms(way) for way in ways] for _ in range(_ALONE)]
        rates = []
        for _ in range(runs):
            began = time.perf_counter()
            await asyncio.gather(*map(its_share, connections))
            rates.append(round(_BURST / (time.perf_counter() - began)))
        for connection in connections:
            connection.writer.close()
    http_ms, nats_ms = (round(statistics.median(way), 2) for way in zip(*alone, strict=True))
    return {"placed_per_s_by_run": rates, "http_p50_ms": http_ms, "nats_p50_ms": nats_ms}
