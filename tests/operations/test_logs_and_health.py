import asyncio
import json
import os
import subprocess
import sys
import textwrap

import httpx
import pytest

from billet.errors import BilletError
from billet_runtime import health
from tests.support.servers import free_port


def run_python(script, **env):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=60)


def test_a_log_line_is_json_with_the_trace_id_and_without_secrets():
    done = run_python(r"""
        import logging
        from opentelemetry import trace
        from billet_runtime.telemetry import logs
        logs.set_up("placement")
        log = logging.getLogger("billet_services.placement")
        with trace.use_span(trace.NonRecordingSpan(trace.SpanContext(0xABC, 1, False))):
            log.info("placed %s", "\x1b[2Jvm\n1", extra={"pool": "hcp"})
        try:
            raise OSError("postgresql://billet:s3cr@t/x@db/billet?password=s3cret SU" + "A" * 56)
        except OSError:
            log.exception("failed")
        log.debug("too fine")
        logging.getLogger("httpx").info("a library's chatter")
    """)
    placed, failed = map(json.loads, done.stderr.splitlines())
    assert placed.pop("time").endswith("+00:00")
    assert placed == {
        "level": "info",
        "service": "placement",
        "logger": "billet_services.placement",
        "message": "placed \x1b[2Jvm\n1",
        "trace_id": f"{0xABC:032x}",
        "pool": "hcp",
    }
    assert "\x1b" not in done.stderr
    assert failed["exception"].endswith("postgresql://***@db/billet?password=*** ***")


def test_what_clients_use_loads_no_database_code_numpy_or_sdk_while_telemetry_is_off():
    done = run_python("""
        import sys
        from billet_runtime import health
        from billet_runtime.telemetry import otlp, logs
        with otlp.set_up("agent"):
            assert otlp.meter is otlp.tracer is None
        heavy = ("billet_ledger", "asyncpg", "numpy", "opentelemetry.sdk")
        print([name for name in heavy if name in sys.modules])
    """)
    assert done.stdout == "[]\n", done.stderr


async def test_readiness_follows_the_service_and_liveness_does_not():
    answers = [True, False, OSError("no database")]

    async def ready():
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    port = free_port()
    server = asyncio.create_task(health.serve(f"127.0.0.1:{port}", ready=ready))
    transport = httpx.AsyncHTTPTransport(retries=5)
    async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", transport=transport) as http:
        paths = ["/readyz", "/readyz?verbose", "/readyz", "/livez", "/"]
        assert [(await http.get(path)).status_code for path in paths] == [200, 503, 503, 200, 404]
        with pytest.raises(BilletError, match="already in use; change BILLET_HEALTH_ADDRESS"):
            await health.serve(f"127.0.0.1:{port}", ready=ready)

        _, silent = await asyncio.open_connection("127.0.0.1", port)
        assert (await http.head("/livez")).status_code == 200
        silent.close()
    server.cancel()


@pytest.mark.parametrize(
    "address",
    ["8081", "localhost", ":http", "127.0.0.1:0", "127.0.0.1:65536", "127.0.0.1:008081999"],
)
async def test_a_bad_health_address_gets_an_example(address):
    with pytest.raises(BilletError, match=r"write it like 127\.0\.0\.1:8081"):
        await health.serve(address, ready=None)
