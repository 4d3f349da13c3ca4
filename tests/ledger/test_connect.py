"""asyncpg has no codes for a URL that it cannot use, so `connect` goes by its messages."""

import pytest

from billet_ledger.database import Misconfigured, connect
from tests.support.servers import free_port


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("sslmode=sometimes", "`sslmode` parameter must be one of"),
        ("sslmode=verify-full", "root certificate file"),
        ("target_session_attrs=hunter2", "it is not a Postgres URL"),
        ("password=a&hunter2", "it is not a Postgres URL"),
    ],
)
async def test_only_a_complaint_about_tls_is_passed_on(options, cause, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))  # It has no root certificate.
    with pytest.raises(Misconfigured, match=cause) as refusal:
        await connect(f"postgresql://billet:hunter2@127.0.0.1:{free_port()}/billet?{options}")
    assert "hunter2" not in str(refusal.value)
