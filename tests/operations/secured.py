"""A Billet as in production: the shipped NATS roles, TLS to both servers, and secrets in files."""

import contextlib
import os
import runpy
import shutil
from dataclasses import dataclass
from pathlib import Path

import nkeys
import pytest
import trustme

import billet
from billet.connection import connect
from tests.support.servers import Deployment, NatsServer, Postgres, free_port, psql, run_billet

SHIPPED = Path(__file__).parents[2] / "deploy" / "nats"
GENERATOR = runpy.run_path(str(SHIPPED / "generate.py"))
DATABASE_PASSWORD = "database-secret"
MORE_LOGINS = """
[service-by-key]
roles = ["service"]
nkey = "{public_key}"

[neighbour]
roles = ["operator", "provisioner", "agent"]
pools = ["other"]
targets = ["elsewhere"]
password_env = "NEIGHBOUR_PASSWORD"
"""


def shipped_logins():
    """With the one for the HTTP API, which is shipped as a comment."""
    logins, api = (SHIPPED / "logins.toml").read_text().split("# For `billet api`:")
    return logins + api.replace("# ", "")


def password_of(login):
    return f"secret-of-{login}"


@dataclass
class Secured:
    deployment: Deployment
    folder: Path
    nats_url: str
    database_url: str

    def env(self, login):
        (file := self.folder / f"{login}.password").write_text(password_of(login) + "\n")
        return {
            "BILLET_NATS_URL": self.nats_url,
            "BILLET_NATS_TLS_CA": str(self.folder / "ca.pem"),
            "BILLET_NATS_USER": login,
            "BILLET_NATS_PASSWORD_FILE": str(file),
            "BILLET_NATS_INBOX_PREFIX": f"_INBOX.{login}",
        }

    def run(self, login, *arguments, **options):
        return run_billet(*arguments, env=self.env(login), **options)

    @contextlib.asynccontextmanager
    async def client(self, login, pool="default"):
        with environment(self.env(login)):
            connection = await connect()
        try:
            yield billet.Client(connection, pool)
        finally:
            await connection.close()


@contextlib.contextmanager
def environment(variables):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        yield


@contextlib.contextmanager
def secured_billet(folder):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    with _postgres(folder, certificate) as database_url, _nats(folder, certificate) as nats_url:
        (folder / "database-url").write_text(database_url + "\n")
        deployment = Deployment(folder, database_url=database_url, nats_url=nats_url)
        deployment.env = {
            "BILLET_DATABASE_URL_FILE": str(folder / "database-url"),
            "BILLET_NATS_URL": nats_url,
            "BILLET_NATS_NKEY_FILE": str(folder / "service.nk"),
            "BILLET_NATS_TLS_CA": str(folder / "ca.pem"),
        }
        with deployment:
            yield Secured(deployment.start(), folder, nats_url, database_url)


@contextlib.contextmanager
def _nats(folder, certificate):
    seed = nkeys.encode_seed(os.urandom(32), nkeys.PREFIX_BYTE_USER)
    (folder / "service.nk").write_bytes(seed + b"\n")
    public_key = nkeys.from_seed(bytearray(seed)).public_key.decode()
    logins = shipped_logins() + MORE_LOGINS.format(public_key=public_key)
    (folder / "accounts.conf").write_text(GENERATOR["configuration"](logins))
    certificate.write_to_path(pem := folder / "nats.pem")
    config = Path(shutil.copy(SHIPPED / "nats-server.conf", folder))
    config.write_text(config.read_text() + f'tls {{cert_file: "{pem}", key_file: "{pem}"}}\n')
    server = NatsServer(folder, config=config)
    known = GENERATOR["read_logins"](logins).items()
    try:
        with environment({it.password_env: password_of(n) for n, it in known if it.password_env}):
            server.start()
        yield server.url.replace("nats://", "tls://")
    finally:
        server.stop()


@contextlib.contextmanager
def _postgres(folder, certificate):
    port = free_port()
    settings = {"listen_addresses": "127.0.0.1", "port": str(port)}
    server = Postgres(folder, settings=settings)
    try:
        server.start()
        certificate.write_to_path(pem := server.data / "server.pem")
        pem.chmod(0o600)
        os.chown(pem, server.data.stat().st_uid, -1)
        (server.data / "pg_hba.conf").write_text(
            "local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n"
        )
        for statement in (
            f"CREATE ROLE plain LOGIN PASSWORD '{DATABASE_PASSWORD}'",
            "ALTER DATABASE billet OWNER TO plain",
            "ALTER SYSTEM SET ssl = on",
            "ALTER SYSTEM SET ssl_cert_file = 'server.pem'",
            "ALTER SYSTEM SET ssl_key_file = 'server.pem'",
        ):
            psql(server, statement, f"{server.url}&port={port}")
        server.stop()
        server.start()
        yield (
            f"postgresql://plain:{DATABASE_PASSWORD}@127.0.0.1:{port}/billet"
            f"?sslmode=verify-full&sslrootcert={folder / 'ca.pem'}"
        )
    finally:
        server.close()
