"""Telemetry reaches a collector whose certificate comes from a hand-made CA."""

import ssl
from types import SimpleNamespace

import pytest
import trustme
import urllib3.util

from billet_runtime.telemetry import collector_session, otlp
from tests.support.certificates import hand_made_ca
from tests.support.http import json_server


@pytest.mark.parametrize("is_trusted", [True, False])
def test_metrics_go_only_to_a_collector_that_the_given_ca_vouches_for(
    tmp_path, monkeypatch, is_trusted
):
    def as_on_python_3_13():
        return urllib3.util.create_urllib3_context(verify_flags=ssl.VERIFY_X509_STRICT)

    monkeypatch.setattr(collector_session, "create_urllib3_context", as_on_python_3_13)
    for bundle in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):  # requests puts these first.
        monkeypatch.delenv(bundle, raising=False)
    ca, identity = hand_made_ca(tmp_path)
    if not is_trusted:
        trustme.CA().cert_pem.write_to_path(ca)
    certificate = SimpleNamespace(configure_cert=lambda context: context.load_cert_chain(identity))
    paths = []

    def respond(request):
        paths.append(request.path)
        return 200, b""

    with json_server(respond, certificate=certificate) as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(ca))
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "10" if is_trusted else "1")
        provider = otlp._meter_provider(otlp._resource("test"))
        provider.get_meter("test").create_counter("count").add(1)
        provider.shutdown()
    assert paths == (["/v1/metrics"] if is_trusted else [])
