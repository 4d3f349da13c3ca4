"""`billet migrate` and `billet run`, as an operator meets them."""

import os
from urllib.parse import quote

import pytest
import trustme
from click.testing import CliRunner

from billet_ledger.database import Misconfigured, Outage, connect
from billet_migrations.upgrade import upgrade
from billet_services.cli import main
from tests.support.servers import Postgres, free_port, run_billet

SECRET = "hunter2"


def migrate(**env):
    return CliRunner().invoke(main, ["migrate"], env=env)


def test_migrate_reads_the_url_from_a_file_and_can_run_again(database_url, nats_url, tmp_path):
    (tmp_path / "url").write_text(f"\ufeff{database_url}\r\n")
    env = {"BILLET_DATABASE_URL_FILE": str(tmp_path / "url"), "BILLET_NATS_URL": nats_url}
    first, second = migrate(**env), migrate(**env, BILLET_STREAM_EVENTS_SIZE="2Gi")
    assert (first.exit_code, first.output.count("created")) == (0, 4)
    assert (second.exit_code, second.output.count("up to date")) == (0, 5)


@pytest.mark.parametrize(
    ("env", "advice"),
    [
        ({"BILLET_DATABASE_URL": ""}, "BILLET_DATABASE_URL is not set"),
        ({"BILLET_DATABASE_URL": f"mysql://u:{SECRET}@127.0.0.1/db"}, "not a Postgres URL"),
        ({"BILLET_DATABASE_URL": f"postgresql://u:{SECRET}/x@127.0.0.1/db"}, "percent-encoded"),
        ({"BILLET_STREAM_REPLICAS": "three"}, "whole number from 1 to 5"),
        ({"BILLET_STREAM_REPLICAS": "3"}, "check BILLET_STREAM_REPLICAS"),
        ({"BILLET_STREAM_INPUT_SIZE": "1GB"}, "BILLET_STREAM_INPUT_SIZE: "),
        ({"BILLET_STREAM_EVENTS_SIZE": "900Ti"}, "their storage"),
        ({"BILLET_STREAM_EVENTS_RETENTION": "0"}, "use 1s or more"),
        ({"BILLET_RELEASED_RETENTION": "a week"}, "BILLET_RELEASED_RETENTION: "),
    ],
)
def test_a_setting_that_cannot_be_used_is_named(database_url, nats_url, env, advice):
    result = migrate(**{"BILLET_DATABASE_URL": database_url, "BILLET_NATS_URL": nats_url} | env)
    assert result.exit_code == 1
    assert advice in result.output and SECRET not in result.output


def test_migrate_says_when_postgres_is_not_there(tmp_path):
    result = migrate(BILLET_DATABASE_URL=f"postgresql://u:{SECRET}@/db?host={tmp_path}")
    assert result.exit_code == 3
    assert "cannot reach Postgres" in result.output and SECRET not in result.output


def test_a_service_refuses_to_start_before_the_migration(database_url, nats_url):
    env = {"BILLET_DATABASE_URL": database_url, "BILLET_NATS_URL": nats_url}
    result = run_billet("run", "placement-sync", env=env)
    assert result.returncode == 1
    assert result.stderr == "error: the database has no Billet schema; run `billet migrate`\n"


async def test_postgres_is_verified_against_the_root_certificate_in_the_url(tmp_path):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "ours.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "another.pem")
    server = Postgres(tmp_path, settings={"listen_addresses": "127.0.0.1", "port": str(port)})
    server._initialize()
    identity = server.data / "identity.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(identity)
    identity.chmod(0o600)
    os.chown(identity, server.data.stat().st_uid, server.data.stat().st_gid)
    (server.data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 trust\n")
    (server.data / "postgresql.auto.conf").write_text(
        "ssl = on\nssl_cert_file = 'identity.pem'\nssl_key_file = 'identity.pem'\n"
    )

    def url(root):
        options = f"sslmode=verify-full&sslrootcert={quote(str(tmp_path / root))}"
        return f"postgresql://billet@127.0.0.1:{port}/billet?{options}"

    try:
        server.start()
        assert await upgrade(url("ours.pem")) is None
        with pytest.raises(Misconfigured, match="TLS with Postgres failed"):
            await connect(url("another.pem"))
        with pytest.raises(Outage, match="TLS files"):
            await connect(url("missing.pem"))
    finally:
        server.close()
