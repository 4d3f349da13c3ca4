import asyncio
import base64
import json
import os
import signal
import socket
import sys

import nats.errors
import nkeys
import pytest
import trustme

import billet
from billet.connection import _explained, connect, redacted
from tests.support.certificates import hand_made_ca, verify_as_python_3_13_does
from tests.support.http import json_server
from tests.support.servers import free_port
from tests.support.waiting import eventually


@pytest.fixture
def configured(start_nats, tmp_path):
    def start(text):
        (tmp_path / "nats.conf").write_text(text)
        return start_nats(config=tmp_path / "nats.conf")

    return start


@pytest.fixture
def settings(monkeypatch, tmp_path):
    """Sets BILLET_NATS_* variables. One whose name ends in _FILE gets a file with that content."""

    def set_all(**values):
        for name, value in values.items():
            if name.endswith("_FILE") or name.startswith("TLS_"):
                (tmp_path / name).write_bytes(value.encode())
                value = str(tmp_path / name)
            monkeypatch.setenv(f"BILLET_NATS_{name}", value)

    return set_all


@pytest.fixture
def dead_address():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


async def assert_connects(url):
    connection = await connect(url)
    assert await connection.rtt() > 0
    await connection.close()


def key_pair(prefix):
    seed = nkeys.encode_seed(os.urandom(32), prefix)
    return seed.decode(), nkeys.from_seed(seed)


def jwt(issuer, subject, kind, **claims):
    def part(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "iat": 1}
    body["nats"] = {"type": kind, "version": 2, **claims}
    header = {"typ": "JWT", "alg": "ed25519-nkey"}
    signed = ".".join(part(json.dumps(one).encode()) for one in (header, body))
    return f"{signed}.{part(issuer.sign(signed.encode()))}"


async def test_with_no_server_it_says_how_to_start_one_and_hides_the_password(dead_address):
    with pytest.raises(billet.Unavailable, match="billet up") as raised:
        await connect(f"nats://me:hunter2@{dead_address}")
    assert dead_address in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("nats://host:1", "nats://host:1"),
        ("token@host", "***@host"),
        ("tls://me:p@ss,word@a:1,tls://me:x@b:1", "tls://***@a:1,tls://***@b:1"),
    ],
)
def test_a_url_is_shown_without_its_secrets(url, shown):
    assert redacted(url) == shown


async def test_one_live_server_among_several_is_enough(nats_url, dead_address):
    await assert_connects(f"nats://{dead_address}, {nats_url}")


async def test_it_can_wait_for_a_server_and_then_outlasts_a_restart(start_nats):
    server = start_nats()
    server.stop()
    opening = asyncio.create_task(connect(server.url, wait_for_server=True))
    assert not (await asyncio.wait([opening], timeout=0.3))[0]
    await asyncio.to_thread(server.start)
    connection = await opening
    subscription = await connection.subscribe("hello")
    server.kill()
    await asyncio.to_thread(server.start)
    await eventually(lambda: connection.reconnects and connection.is_connected)
    await connection.publish("hello", b"again")
    assert (await subscription.next_msg(30)).data == b"again"
    await connection.close()


async def test_it_comes_back_after_the_server_has_thrown_it_out(configured, tmp_path, settings):
    users = "authorization {{ users = [{{user: me, password: {}}}] }}"
    server = configured(users.format("old"))
    settings(USER="me", PASSWORD="old")
    connection = await connect(server.url)
    for password, is_connected in (("new", False), ("old", True)):
        (tmp_path / "nats.conf").write_text(users.format(password))
        server.send_signal(signal.SIGHUP)
        await eventually(lambda wanted=is_connected: connection.is_connected == wanted)
    assert await connection.rtt() > 0
    await connection.close()


async def test_a_password_is_read_from_a_file_and_a_wrong_one_is_not_waited_on(
    configured, settings
):
    server = configured("authorization { user: me, password: hunter2 }")
    settings(USER="me", PASSWORD_FILE="\ufeffhunter2\r\n", URL_FILE=server.url)
    await assert_connects(None)
    settings(PASSWORD_FILE="wrong")
    with pytest.raises(billet.Forbidden, match="refused the credentials"):
        await connect(server.url, wait_for_server=True)


async def test_a_token_works(configured, settings):
    settings(TOKEN="hunter2")
    await assert_connects(configured("authorization { token: hunter2 }").url)


async def test_an_nkey_works(configured, settings):
    seed, pair = key_pair(nkeys.PREFIX_BYTE_USER)
    settings(NKEY_FILE=f"{seed}\n")
    users = f"authorization {{ users = [{{nkey: {pair.public_key.decode()}}}] }}"
    await assert_connects(configured(users).url)


async def test_a_credentials_file_works_even_with_crlf(configured, settings):
    _, operator = key_pair(nkeys.PREFIX_BYTE_OPERATOR)
    _, system = key_pair(nkeys.PREFIX_BYTE_ACCOUNT)
    _, account = key_pair(nkeys.PREFIX_BYTE_ACCOUNT)
    seed, user = key_pair(nkeys.PREFIX_BYTE_USER)
    unlimited = {"subs": -1, "data": -1, "payload": -1}
    limits = unlimited | {"conn": -1}
    accounts = ", ".join(
        f'{one.public_key.decode()}: "{jwt(operator, one, "account", limits=limits)}"'
        for one in (system, account)
    )
    server = configured(
        f'operator: "{jwt(operator, operator, "operator")}"\nresolver: MEMORY\n'
        f"system_account: {system.public_key.decode()}\nresolver_preload: {{ {accounts} }}\n"
    )
    lines = [
        "-----BEGIN NATS USER JWT-----",
        jwt(account, user, "user", **unlimited),
        "------END NATS USER JWT------",
        "-----BEGIN USER NKEY SEED-----",
        seed,
        "------END USER NKEY SEED------",
    ]
    settings(CREDENTIALS_FILE="\r\n".join(lines))
    await assert_connects(server.url)


async def test_tls_is_verified_both_ways_and_closes_quietly(configured, settings, tmp_path, caplog):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "own")
    own, ca = tmp_path / "own", tmp_path / "ca"
    server = configured(
        f'tls {{ cert_file: "{own}", key_file: "{own}", ca_file: "{ca}", verify: true }}'
    )
    with pytest.raises(billet.BilletError, match="BILLET_NATS_TLS_CA"):
        await connect(server.url)
    settings(TLS_CA=authority.cert_pem.bytes().decode())
    with pytest.raises(billet.BilletError, match="_TLS_CERT"):
        await connect(server.url)
    mine = authority.issue_cert("client")
    settings(
        TLS_CERT=mine.cert_chain_pems[0].bytes().decode(),
        TLS_KEY=mine.private_key_pem.bytes().decode(),
    )
    connection = await connect(server.url)
    writer = connection._transport._io_writer
    await connection.close()
    await eventually(lambda: writer.get_extra_info("socket") is None)
    assert "eof_received" not in caplog.text


@pytest.mark.parametrize("setting", ["BILLET_NATS_TLS_CA", "SSL_CERT_FILE"])
async def test_a_hand_made_ca_is_accepted_and_the_name_is_still_checked(
    configured, tmp_path, monkeypatch, setting
):
    verify_as_python_3_13_does(monkeypatch)
    ca, identity = hand_made_ca(tmp_path)
    server = configured(f'tls {{ cert_file: "{identity}", key_file: "{identity}" }}')
    monkeypatch.setenv(setting, str(ca))
    await assert_connects(server.url)
    with pytest.raises(billet.BilletError, match="not valid for 'localhost'"):
        await connect(f"tls://localhost:{server.port}")


async def test_a_websocket_url_works_and_its_certificate_is_verified(
    configured, tmp_path, monkeypatch
):
    ca, identity = hand_made_ca(tmp_path)
    plain, secure = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    configured(f'websocket {{ listen: "{plain}", no_tls: true }}')
    await assert_connects(f"ws://{plain}")
    tls = f'tls {{ cert_file: "{identity}", key_file: "{identity}" }}'
    configured(f'websocket {{ listen: "{secure}", {tls} }}')
    with pytest.raises(billet.BilletError, match=r"TLS with wss://.* failed .*BILLET_NATS_TLS_CA"):
        await connect(f"wss://{secure}")
    monkeypatch.setenv("BILLET_NATS_TLS_CA", str(ca))
    await assert_connects(f"wss://{secure}")


async def test_a_websocket_url_for_another_kind_of_port_is_explained(nats_url, dead_address):
    with json_server(lambda _: (404, b"")) as web_server:
        for url in (nats_url, web_server, f"nats://{dead_address}"):
            with pytest.raises(billet.Unavailable, match="port in its `websocket` block"):
                await connect(f"ws://{url.partition('://')[2]}")


async def test_a_websocket_url_names_the_package_that_it_needs(dead_address, monkeypatch):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    with pytest.raises(billet.BilletError, match="pip install aiohttp") as raised:
        await connect(f"ws://me:hunter2@{dead_address}", wait_for_server=True)
    assert "hunter2" not in str(raised.value)


async def test_websocket_urls_cannot_be_mixed_with_others(dead_address):
    with pytest.raises(billet.BilletError, match="mixes WebSocket URLs with others"):
        await connect(f"ws://{dead_address},nats://{dead_address}")


async def test_asking_for_tls_never_falls_back_to_plain_text(nats_url):
    with pytest.raises(billet.BilletError, match="offers no TLS"):
        await connect(nats_url.replace("nats://", "tls://"))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"USER": "me"}, "go together"),
        ({"TOKEN": "hunter2", "TOKEN_FILE": "hunter2"}, "unset one"),
        ({"TOKEN_FILE": "\n"}, "is empty"),
        ({"NKEY": "hunter2"}, "no user's NKey seed"),
        ({"CREDENTIALS_FILE": "hunter2"}, "no user JWT"),
        ({"TLS_CA": "hunter2"}, "PEM file"),
        ({"INBOX_PREFIX": "billet.v1"}, "start with _INBOX"),
    ],
)
async def test_a_bad_setting_is_named_and_not_echoed(settings, dead_address, values, cause):
    settings(**values)
    with pytest.raises(billet.BilletError, match=cause) as raised:
        await connect(dead_address)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("url", ["nats://127.0.0.1:port", "nats://", "http://{0}"])
async def test_a_malformed_url_is_not_taken_for_an_outage(dead_address, url):
    with pytest.raises(billet.BilletError, match="is not a NATS URL"):
        await connect(url.format(dead_address))


async def test_the_servers_words_for_a_login_that_came_too_late_count_as_a_refusal(configured):
    server = configured("authorization { token: hunter2, timeout: 0.05 }")
    reader, writer = await asyncio.open_connection(*server.url.removeprefix("nats://").split(":"))
    words = (await reader.read()).decode().partition("-ERR")[2]
    writer.close()
    assert isinstance(_explained(nats.errors.Error(words), server.url), billet.Forbidden)
