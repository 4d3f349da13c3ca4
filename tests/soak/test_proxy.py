import asyncio
from functools import partial

from billet_services.embedded.ports import LOOPBACK
from tests.soak.proxy import Proxy
from tests.support.waiting import eventually


async def test_a_split_drops_what_is_sent_either_way_and_ends_no_connection():
    accepted, proxy = asyncio.Queue(), Proxy()
    async with await asyncio.start_server(
        lambda *ends: accepted.put_nowait(ends), LOOPBACK
    ) as server:
        port = server.sockets[0].getsockname()[1]
        port = await proxy.listen(server, partial(asyncio.open_connection, LOOPBACK, port))
        from_server, to_server = await asyncio.open_connection(LOOPBACK, port)
        from_client, to_client = await accepted.get()

        with proxy.split_from(server):
            to_server.write(b"ping")
            to_client.write(b"pong")
            await eventually(lambda: proxy.dropped_bytes == 8)
            assert not from_server.at_eof() and not from_client.at_eof()
            to_server.close()
        assert await from_client.read() == b""

        _, to_server = await asyncio.open_connection(LOOPBACK, port)
        to_server.write(b"again")
        from_client, to_new_client = await accepted.get()
        assert await from_client.readexactly(5) == b"again"
        for end in (to_server, to_client, to_new_client, proxy):
            end.close()
