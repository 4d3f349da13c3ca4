"""A child that is alive but does not serve is started again."""

import contextlib
import signal
import time

import pytest

from billet import connection
from billet._transport import jetstream
from billet_services.embedded import ports, postgres, watching
from billet_services.embedded.service import Service
from tests.support.servers import NatsServer, Postgres, free_port


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(watching, "PROBE_INTERVAL_S", 0)
    monkeypatch.setattr(watching, "NOT_SERVING_LIMIT_S", 0)
    for module in (ports, postgres):
        monkeypatch.setattr(module, "ANSWER_TIMEOUT_S", 0.5)


def watch(folder, child, until):
    """What the user is told until then."""
    told, deadline = [], time.monotonic() + 60

    def is_over():
        assert time.monotonic() < deadline, told
        return until()

    watching.keep_running(folder, [child], told.append, until=is_over)
    return told


def a_service_with_no_servers(folder):
    env = {"BILLET_DATABASE_URL": f"postgresql://billet@127.0.0.1:{free_port()}/billet"}
    return Service("placement-sync", folder, env)


@pytest.mark.parametrize("make", [NatsServer, Postgres, a_service_with_no_servers])
def test_a_frozen_child_is_replaced(tmp_path, make):
    child = make(tmp_path)
    with contextlib.ExitStack() as stack:
        stack.callback(getattr(child, "close", child.stop))
        child.launch()
        while not child.serves():
            assert child.wait_ended(0.05) is None, child.log()
        frozen = child.pid
        child.send_signal(signal.SIGSTOP)
        told = watch(tmp_path, child, until=lambda: child.pid != frozen and child.serves())
    assert told == [f"{child.name} does not serve; starting it again. See {child.log_file}"]


async def test_a_nats_server_that_did_not_load_its_streams_is_replaced(tmp_path):
    server = NatsServer(tmp_path)
    with contextlib.ExitStack() as stack:
        stack.callback(server.stop)
        server.start()
        bus = await connection.connect(server.url)
        await jetstream.call(bus, "STREAM.CREATE.KEPT", {"name": "KEPT"})
        await bus.close()
        assert server.serves()
        server.stop()

        (checksum,) = server.store.glob("jetstream/*/streams/KEPT/meta.sum")
        put_aside = checksum.rename(tmp_path / "meta.sum")
        server.start()
        put_aside.rename(checksum)
        without_streams = server.pid
        assert not server.serves()
        watch(tmp_path, server, until=lambda: server.pid != without_streams and server.serves())
        bus = await connection.connect(server.url)
        assert (await jetstream.call(bus, "STREAM.NAMES"))["streams"] == ["KEPT"]
        await bus.close()
