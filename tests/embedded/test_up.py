"""`billet up`, with real children that get real signals."""

import contextlib
import json
import os
import re
import signal
import socket
from dataclasses import replace
from datetime import UTC, datetime

import pytest

import billet
from billet_services.embedded.data_folder import Urls, embedded_urls
from billet_services.embedded.errors import StartError
from billet_services.embedded.ports import http_get
from billet_services.embedded.web_servers import API, CONSOLE, ports_for
from tests.support.servers import run_billet
from tests.support.up import Up, eventually, is_alive

ANY_PORT = ("--nats-port", "0", "--no-web")


async def place(url, workload):
    """Ask for one of a target's two CPUs."""
    async with billet.connect(url, timeout_s=90) as client:
        report = billet.CapacityReported(observed_at=datetime.now(UTC), capacity={"cpu": 2})
        await client.report("a", report)
        return await client.place(workload, {"cpu": 1})


async def states(url):
    async with billet.connect(url, timeout_s=90) as client:
        return {state.workload: (state.phase, state.attempt) async for state in client.workloads()}


@pytest.mark.timeout(400)
async def test_answered_requests_survive_sigkill_of_everything_and_of_up_alone(tmp_path):
    # A private folder, far too deep for a socket's path.
    folder = tmp_path / ("a long näme " * 10) / "data"
    with Up(folder, *ANY_PORT) as up:
        assert re.fullmatch(r"ready nats://127\.0\.0\.1:\d+\n", up.first_line)
        first = await place(up.url, "first")
        for pid in [up.process.pid, *up.pids()]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    with Up(folder, *ANY_PORT) as up:
        second = await place(up.url, "second")
        orphans, port = up.pids(), up.url.rpartition(":")[2]
        up.stop(signal.SIGKILL)

    with Up(folder, "--nats-port", port, "--no-web") as up:
        assert not any(map(is_alive, orphans))
        assert await states(up.url) == {
            "first": ("placed", first.attempt),
            "second": ("placed", second.attempt),
        }
        assert (await place(up.url, "third")).reason == "insufficient_capacity"
        children = up.pids()
        assert up.stop(signal.SIGINT) == 0
        assert not any(map(is_alive, children))


@pytest.mark.timeout(300)
async def test_it_keeps_its_folder_to_itself_and_restarts_whatever_dies(tmp_path):
    with Up(tmp_path, "--nats-port=0", "--api-port=0", "--console-port=0") as up:
        web = dict(up.process.stdout.readline().strip().split(" http://") for _ in range(2))
        assert http_get(web["console"], "/pools/default")
        second = run_billet("up", "--data-dir", tmp_path, *ANY_PORT)
        assert second.returncode == 1
        assert f"in use by another `billet up` (process {up.process.pid})" in second.stderr
        urls = embedded_urls(tmp_path)
        assert urls.nats_url == up.url

        await place(up.url, "before")
        killed = {
            child: up.pid_of(child) for child in ("api", "placement", "postgres", "nats-server")
        }
        for pid in killed.values():
            os.kill(pid, signal.SIGKILL)
        eventually(lambda: all(up.pid_of(child) not in (0, pid) for child, pid in killed.items()))

        async with billet.connect(up.url, wait_for_server=True):
            assert (await place(up.url, "after")).phase == "placed"
        assert set(await states(up.url)) == {"before", "after"}
        state = eventually(lambda: http_get(web["api"], "/v1/pools/default/workloads/after"))
        assert json.loads(state)["phase"] == "placed"
        assert embedded_urls(tmp_path) == urls
        children = [*up.pids(), *map(up.pid_of, web)]
        assert up.stop() == 0

    assert not any(map(is_alive, children))
    assert set(re.findall(r"(\S+) ended \(signal 9\)", up.stderr)) == set(killed)
    with pytest.raises(StartError, match="no Billet runs on"):
        embedded_urls(tmp_path)


async def test_with_existing_servers_it_starts_only_the_services(tmp_path, database_url, nats_url):
    (secret := tmp_path / "database-url").write_text(f"{database_url}\n")
    with_password = nats_url.replace("://", "://me:hunter2@")
    env = {"BILLET_DATABASE_URL_FILE": str(secret), "BILLET_NATS_URL": with_password}
    folder = tmp_path / "data"
    with Up(folder, env=env) as up:
        assert up.url == nats_url.replace("://", "://***@")
        assert (await place(nats_url, "web")).phase == "placed"
        assert embedded_urls(folder) == Urls(database_url=None, nats_url=None)
    assert up.stderr.count("it would lend the NATS login") == 2
    assert {path.name for path in folder.iterdir()} == {"logs", "run", "up.lock"}
    assert not any("hunter2" in file.read_text() for file in folder.rglob("*.*"))


def test_a_default_port_that_is_taken_is_only_a_warning():
    warnings = []
    with socket.create_server(("127.0.0.1", 0)) as taken:
        api = replace(API, default_port=taken.getsockname()[1])
        ports = ports_for({api: None, CONSOLE: 0}, has_login=False, warn=warnings.append)
    assert list(ports) == ["console"]
    assert warnings == [
        f"warning: the HTTP API is not served: cannot listen on port {api.default_port}: "
        "address already in use. Stop what uses it, or choose another with --api-port"
    ]


@pytest.mark.parametrize("flag", ["--nats-port", "--api-port", "--console-port"])
def test_a_port_in_use_is_refused_before_anything_starts(tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        any_ports = ("--nats-port=0", "--api-port=0", "--console-port=0")
        done = run_billet("up", "--data-dir", tmp_path, *any_ports, flag, port)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == (
        f"error: cannot listen on port {port}: address already in use. "
        f"Stop what uses it, or choose another with {flag}\n"
    )
    assert not (tmp_path / "postgres").exists()


def test_a_data_folder_that_cannot_be_made_is_refused(tmp_path):
    (tmp_path / "file").touch()
    done = run_billet("up", "--data-dir", tmp_path / "file" / "data")
    assert done.returncode == 1
    assert "as the data folder: Not a directory. Choose another with --data-dir" in done.stderr


def test_someone_elses_postgres_folder_is_left_alone(tmp_path):
    (tmp_path / "postgres").mkdir()
    (notes := tmp_path / "postgres" / "notes.txt").write_text("mine")
    done = run_billet("up", "--data-dir", tmp_path, *ANY_PORT)
    assert done.returncode == 1
    assert "is not Postgres data" in done.stderr
    assert notes.read_text() == "mine"
