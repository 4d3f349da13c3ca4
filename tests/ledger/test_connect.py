"""A Postgres URL means to Billet what it means to libpq, or is refused by name."""

import asyncio
import contextlib
import os
import shutil
import socket
import sys
from urllib.parse import quote

import pytest

from billet_ledger.connecting import connect, socket_of
from billet_ledger.database_url import Host, read_url
from billet_ledger.errors import Misconfigured, Outage
from tests.support.certificates import hand_made_ca, verify_as_python_3_13_does
from tests.support.servers import Postgres, free_port


@pytest.fixture(autouse=True)
def no_settings_of_the_developer(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in list(os.environ):
        if name.startswith("PG"):
            monkeypatch.delenv(name)


def on_tcp(folder):
    port = free_port()
    server = Postgres(folder, settings={"listen_addresses": "127.0.0.1", "port": str(port)})
    server.port, server.address = port, f"127.0.0.1:{port}"
    return server


@pytest.fixture(scope="module")
def primary(tmp_path_factory):
    """It offers TLS, and does not insist on it."""
    with contextlib.closing(on_tcp(folder := tmp_path_factory.mktemp("primary"))) as server:
        server._initialize()
        server.ca, server.identity = hand_made_ca(folder)
        for file in (server.ca, server.identity):
            os.chown(copy := shutil.copy(file, server.data), server.data.stat().st_uid, -1)
            (server.data / copy).chmod(0o600)
        (server.data / "pg_hba.conf").write_text("host all all 127.0.0.1/32 trust\n")
        server.settings |= {"ssl": "on", "ssl_ca_file": "ca.pem"}
        server.settings |= {"ssl_cert_file": "server.pem", "ssl_key_file": "server.pem"}
        server.start()
        yield server


@pytest.fixture(scope="module")
def standby(tmp_path_factory):
    with contextlib.closing(on_tcp(tmp_path_factory.mktemp("standby"))) as server:
        server._initialize()
        (server.data / "pg_hba.conf").write_text("host all all 127.0.0.1/32 trust\n")
        (server.data / "standby.signal").touch()
        server.start()
        yield server


@pytest.fixture
async def silent():
    """Accepts connections, and never says a word. It counts them in `callers`."""
    callers = []
    server = await asyncio.start_server(lambda _, w: callers.append(w), "127.0.0.1", free_port())
    server.callers, server.address = callers, "{}:{}".format(*server.sockets[0].getsockname())
    yield server
    for writer in callers:
        writer.close()
    server.close()


def url_of(*servers, options=""):
    hosts = ",".join(server.address for server in servers)
    return f"postgresql://billet:hunter2@{hosts}/billet?{options}"


async def ask(url, question="SELECT inet_server_port()"):
    connection = await connect(url)
    try:
        return await connection.fetchval(question)
    finally:
        connection.terminate()


async def test_a_silent_host_is_passed_and_then_tried_last(silent, primary):
    url = url_of(silent, primary, options="connect_timeout=2")
    assert [await ask(url), await ask(url)] == [primary.port] * 2
    assert len(silent.callers) == 1


@pytest.mark.parametrize(
    ("wanted", "chosen"),
    [
        ("read-write", "primary"),
        ("primary", "primary"),
        ("read-only", "standby"),
        ("standby", "standby"),
        ("prefer-standby", "standby"),
    ],
)
async def test_the_host_with_the_wanted_role_is_chosen(primary, standby, request, wanted, chosen):
    for servers in ((primary, standby), (standby, primary)):
        url = url_of(*servers, options=f"target_session_attrs={wanted}")
        assert await ask(url) == request.getfixturevalue(chosen).port


async def test_a_primary_will_do_where_a_standby_is_only_preferred(primary):
    assert await ask(url_of(primary, options="target_session_attrs=prefer-standby")) == primary.port


async def test_a_standby_does_not_keep_the_place_of_a_primary_that_was_away(primary, standby):
    url = url_of(primary, standby)
    primary.stop()
    assert await ask(url) == standby.port
    primary.start()
    assert await ask(url) == primary.port


async def test_when_no_host_suits_each_is_named_with_its_cause(silent, standby):
    url = url_of(silent, standby, options="connect_timeout=2&target_session_attrs=read-write")
    causes = rf"no answer; 127.0.0.1 port {standby.port}: it does not match target_session_attrs"
    with pytest.raises(Outage, match=causes):
        await connect(url)


async def test_hosts_can_be_tried_in_random_order(primary, standby):
    url, seen = url_of(primary, standby, options="load_balance_hosts=random&sslmode=disable"), set()
    for _ in range(60):
        seen.add(await ask(url))
        if len(seen) == 2:
            break
    assert seen == {primary.port, standby.port}


@pytest.mark.parametrize(
    ("rest", "hosts"),
    [
        ("a,b:1/db", [("a", 5432), ("b", 1)]),
        ("[::1]:1,[::2]/db", [("::1", 1), ("::2", 5432)]),
        ("%2Frun%2Fpg:1/db", [("/run/pg", 1)]),
        ("a/db?port=1", [("a", 1)]),
        ("/db?host=a,::1&port=1,2", [("a", 1), ("::1", 2)]),
        ("/db?host=a:1,b:2", [("a", 1), ("b", 2)]),
        ("a,b/db?hostaddr=127.0.0.2,", [("127.0.0.2", 5432), ("b", 5432)]),
        ("/db?hostaddr=127.0.0.2,127.0.0.3&port=1", [("127.0.0.2", 1), ("127.0.0.3", 1)]),
    ],
)
def test_hosts_can_be_written_in_each_of_libpqs_ways(rest, hosts):
    assert read_url(f"postgresql://{rest}").hosts == [Host(*host) for host in hosts]


async def test_the_url_comes_before_its_service_and_that_before_the_environment(
    primary, tmp_path, monkeypatch
):
    (tmp_path / ".pg_service.conf").write_text(
        f"[ours]\nport={primary.port}\nuser=billet\ndbname=absent\nkeepalives=1\npassword=50%\n"
    )
    monkeypatch.setenv("PGHOST", "127.0.0.1")
    monkeypatch.setenv("PGPORT", str(free_port()))
    assert await ask("postgresql:///billet?service=ours") == primary.port


@pytest.mark.parametrize(
    "options",
    [
        "connect_timeout=10&keepalives=1&channel_binding=prefer&gssencmode=disable",
        "connect_timeout=0&channel_binding=disable&gssencmode=prefer&gssdelegation=0",
        "application_name=a&fallback_application_name=b&client_encoding=auto",
        "sslcompression=0&sslsni=1&sslcertmode=allow&sslnegotiation=postgres",
        "ssl_min_protocol_version=TLSv1.2&ssl_max_protocol_version=TLSv1.3",
        "min_protocol_version=3.0&max_protocol_version=latest&replication=false",
        "krbsrvname=postgres&gsslib=gssapi&passfile=/absent&load_balance_hosts=disable",
        "hostaddr=127.0.0.1&requiressl=1",
        "ssl=true",
    ],
)
async def test_libpqs_parameters_are_accepted(primary, options):
    assert await ask(url_of(primary, options=options), "SHOW application_name") == "billet"


@pytest.mark.parametrize("options", ["options=-c%20work_mem%3D7MB", "work_mem=7MB"])
async def test_settings_reach_the_server(primary, options):
    assert await ask(url_of(primary, options=options), "SHOW work_mem") == "7MB"


@pytest.mark.skipif(sys.platform != "linux", reason="the options have Linux's names")
async def test_keepalives_are_set_on_the_socket(primary):
    async def option(options, level, name):
        connection = await connect(url_of(primary, options=options))
        with contextlib.ExitStack() as stack:
            stack.callback(connection.terminate)
            return socket_of(connection).getsockopt(level, name)

    assert await option("", socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    assert not await option("keepalives=0", socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    for parameter, name, value in [
        ("keepalives_idle", socket.TCP_KEEPIDLE, 31),
        ("keepalives_interval", socket.TCP_KEEPINTVL, 7),
        ("keepalives_count", socket.TCP_KEEPCNT, 3),
        ("tcp_user_timeout", socket.TCP_USER_TIMEOUT, 9000),
    ]:
        assert await option(f"{parameter}={value}", socket.IPPROTO_TCP, name) == value
    with pytest.raises(Misconfigured, match="keepalives_count is more than this system allows"):
        await connect(url_of(primary, options="keepalives_count=1000"))


async def test_the_systems_cas_can_vouch_for_the_server(primary, monkeypatch):
    verify_as_python_3_13_does(monkeypatch)
    url = url_of(primary, options="sslrootcert=system")
    with pytest.raises(Misconfigured, match="TLS with Postgres failed"):
        await connect(url)
    monkeypatch.setenv("SSL_CERT_FILE", str(primary.ca))
    more = f"&sslcert={quote(str(primary.identity))}&ssl_max_protocol_version=TLSv1.2"
    own_tls = "SELECT (version, client_dn) FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    assert await ask(url + more, own_tls) == ("TLSv1.2", "/CN=server")
    with pytest.raises(Misconfigured, match="not valid for 'localhost'"):
        await connect(url.replace("127.0.0.1", "localhost"))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("channel_binding=require", "channel_binding can only be disable or prefer; .*verify-full"),
        ("gssencmode=require", "gssencmode can only be disable or prefer; remove it"),
        ("sslrootcert=system&sslmode=require", "sslrootcert=system .*; use sslmode=verify-full"),
        ("sslmode=verify-full", "root certificate file .*; set sslrootcert"),
        ("sslmode=verify-full&hostaddr=127.0.0.1", "; remove hostaddr"),
        ("sslnegotiation=direct", "direct TLS requires sslmode"),
        ("sslmode=hunter2", "sslmode has an unknown value; use disable, allow"),
        ("target_session_attrs=hunter2", "target_session_attrs has an unknown value; use any"),
        ("connect_timeout=5s", "connect_timeout is not a whole number"),
        ("port=1,2", "host and port differ in length"),
        ("port=70000", "its port is not a number"),
        ("host=@abstract", "abstract socket"),
        ("service=hunter2", "its service is not defined"),
        ("password=a&hunter2", "it is not a Postgres URL"),
        ("dbname=a%00hunter2", "it is not a Postgres URL"),
        ("connect_timout=5", 'unrecognized configuration parameter "connect_timout"'),
        ("work_mem=lots", 'invalid value for parameter "work_mem"'),
        *(
            (f"{name}=hunter2", f"{name}.*; [a-z]")
            for name in (
                *("require_auth", "requirepeer", "gssdelegation", "replication", "sslcertmode"),
                *("sslcrldir", "sslsni", "sslkeylogfile", "scram_client_key", "scram_server_key"),
                *("oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope"),
                *("min_protocol_version", "max_protocol_version"),
            )
        ),
    ],
)
async def test_what_cannot_be_honoured_is_refused_by_name(primary, options, complaint):
    with pytest.raises(Misconfigured, match=complaint) as refusal:
        await connect(url_of(primary, options=options))
    assert "hunter2" not in str(refusal.value)
    assert ("Postgres refused" in str(refusal.value)) == ('parameter "' in complaint)


@pytest.mark.parametrize("password", ["a@hunter2", "hunter2/a", "hunter2#a", "hunter2?a"])
async def test_a_password_that_is_not_encoded_is_not_repeated(primary, password):
    with pytest.raises(Misconfigured, match="percent-encoded") as refusal:
        await connect(f"postgresql://billet:{password}@{primary.address}/billet")
    assert "hunter2" not in str(refusal.value)
