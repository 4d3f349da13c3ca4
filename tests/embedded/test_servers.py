"""Finding, downloading and starting the two servers."""

import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from billet_services.embedded import binaries, child
from billet_services.embedded.downloads import from_debian
from billet_services.embedded.errors import StartError
from tests.support.servers import NatsServer, Postgres, psql
from tests.support.tools import conda_tool, installed_tool, missing


@pytest.fixture
def nothing_installed(monkeypatch):
    monkeypatch.setattr(binaries, "_installed", lambda name: iter(()))
    monkeypatch.delenv("BILLET_POSTGRES_BIN", raising=False)
    monkeypatch.delenv("BILLET_NATS_SERVER_BIN", raising=False)


def a_program(path: Path, version: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho '{version}'\n")
    path.chmod(0o755)
    return path


def test_a_configured_path_comes_first_and_is_never_passed_over(tmp_path, monkeypatch):
    configured = a_program(tmp_path / "nats-server", "nats-server: v2.11.4")
    for spelling in (configured, tmp_path):
        monkeypatch.setenv("BILLET_NATS_SERVER_BIN", str(spelling))
        assert binaries.find_nats_server() == configured
    configured.unlink()
    with pytest.raises(StartError, match=r"BILLET_NATS_SERVER_BIN is .* fix or unset it"):
        binaries.find_nats_server()


def test_an_installed_postgres_must_be_new_enough_and_match_the_data(tmp_path, monkeypatch):
    monkeypatch.delenv("BILLET_POSTGRES_BIN", raising=False)
    folders = [tmp_path / major for major in ("9", "16", "15")]
    for folder in folders:
        a_program(folder / "postgres", f"postgres (PostgreSQL) {folder.name}.2")
        (folder / "initdb").touch()
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    assert binaries.find_postgres() == (tmp_path / "16").resolve()
    assert binaries.find_postgres(15) == (tmp_path / "15").resolve()


def test_with_nothing_to_be_had_it_says_what_to_install(nothing_installed, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BILLET_CACHE_DIR", str(tmp_path / "file" / "cache"))
    with pytest.raises(StartError, match=r"(?s)apt install nats-server.*conda-forge: .*Debian: "):
        binaries.find_nats_server()


def test_conda_forges_postgres_runs(nothing_installed, tmp_path):
    downloaded = conda_tool(f"postgresql={binaries.DOWNLOADED_POSTGRES}", "postgres")
    server = Postgres(tmp_path)
    try:
        server.start()
        assert server.bin_dir == downloaded.resolve().parent
        assert psql(server, "SHOW server_version").startswith(f"{binaries.DOWNLOADED_POSTGRES}.")
    finally:
        server.close()


def test_debians_nats_server_runs_unpacked(tmp_path, monkeypatch):
    installed_tool("apt-get")
    try:
        unpacked = from_debian("nats-server") / "usr" / "sbin"
    except StartError as error:
        missing(f"cannot get nats-server from Debian: {error}")
    monkeypatch.setenv("BILLET_NATS_SERVER_BIN", str(unpacked))
    server = NatsServer(tmp_path)
    try:
        server.start()
        assert f"Listening for client connections on 127.0.0.1:{server.port}" in server.log()
    finally:
        server.stop()


def test_postgres_syncs_to_disk_and_listens_only_on_a_private_socket(postgres):
    shown = {name: psql(postgres, f"SHOW {name}") for name in ("fsync", "synchronous_commit")}
    assert shown == {"fsync": "on", "synchronous_commit": "on"}
    assert psql(postgres, "SHOW listen_addresses") == ""
    assert stat.S_IMODE(postgres.socket_dir.stat().st_mode) == 0o700


def test_a_first_start_that_was_cut_short_begins_again(tmp_path):
    (tmp_path / "postgres.new" / "base").mkdir(parents=True)
    server = Postgres(tmp_path)
    try:
        server.start()
        assert psql(server, "SELECT current_database()") == "billet"
    finally:
        server.close()
    assert not server.socket_dir.exists()


def test_a_leftover_is_ended_even_if_it_is_frozen(tmp_path, monkeypatch):
    monkeypatch.setattr(child, "STOP_TIMEOUT_S", 2)
    leftover = NatsServer(tmp_path)
    successor = NatsServer(tmp_path, port=leftover.port)
    try:
        leftover.start()
        leftover.send_signal(signal.SIGSTOP)
        successor.start()
        assert leftover.wait_ended(10) == -signal.SIGKILL
    finally:
        leftover.kill()
        successor.stop()


LETS_GO_OF_ITS_LOCK_FIRST = """
import fcntl, os, signal, socket, sys, time
with socket.create_server(("127.0.0.1", int(sys.argv[2]))):
    with open(sys.argv[1], "w") as id_file:
        fcntl.flock(id_file, fcntl.LOCK_EX)
        print(os.getpid(), end="", file=id_file, flush=True)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        print("listening", flush=True)
        signal.sigwait([signal.SIGTERM])
    time.sleep(0.5)
"""


def test_a_leftover_that_lets_go_of_its_lock_before_its_port_is_waited_for(tmp_path):
    successor = NatsServer(tmp_path)
    (id_file := tmp_path / "run" / "nats-server.pid").parent.mkdir()
    command = [sys.executable, "-c", LETS_GO_OF_ITS_LOCK_FIRST, id_file, str(successor.port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as leftover:
        try:
            assert leftover.stdout.readline() == b"listening\n"
            successor.start()
            assert leftover.wait(10) == 0
        finally:
            leftover.kill()
            successor.stop()


def test_a_stranger_with_a_leftovers_process_id_is_spared(start_nats, tmp_path):
    stranger = start_nats()
    shutil.copytree(stranger.store.parent / "run", tmp_path / "run")
    assert NatsServer(tmp_path).stop_leftover() == stranger.pid
    assert stranger.is_ready()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can hold a port for a child")
def test_a_childs_port_is_not_free_for_others_before_it_starts_or_while_it_is_down(tmp_path):
    server = NatsServer(tmp_path)
    for _ in range(2):
        with socket.socket() as other, pytest.raises(OSError, match="already in use"):
            other.bind(("127.0.0.1", server.port))
        try:
            server.launch()
            child.wait_for(lambda: "Server is ready" in server.log(), 60)
            assert "Server is ready" in server.log()
        finally:
            server.kill()
        server.log_file.unlink()


def test_a_server_that_cannot_start_is_quoted(start_nats, tmp_path):
    (config := tmp_path / "nats.conf").write_text("no_such_setting: 1\n")
    with pytest.raises(StartError, match=r'(?s)exit status 1.*unknown field "no_such_setting"'):
        start_nats(config)


def test_a_full_log_is_set_aside(tmp_path, monkeypatch):
    monkeypatch.setattr(child, "LOG_LIMIT_BYTES", 4)
    server = NatsServer(tmp_path)
    server.log_file.parent.mkdir()
    server.log_file.write_text("12345")
    server.rotate_log()
    assert server.log() == ""
    assert (tmp_path / "logs" / "nats-server.log.1").read_text() == "12345"
