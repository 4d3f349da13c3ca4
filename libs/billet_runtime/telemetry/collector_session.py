"""The HTTP session by which the OTLP exporters reach their collector."""

import os
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import create_urllib3_context

from billet._transport.tls import accept_private_cas


def collector_session(signal: str) -> requests.Session | None:
    """None if the user has named a plug-in that makes the session. `signal` is as in OTEL_*."""
    prefix = "OTEL_PYTHON_EXPORTER_OTLP_HTTP"
    if any(os.environ.get(f"{prefix}{part}_CREDENTIAL_PROVIDER") for part in ("", f"_{signal}")):
        return None
    session = requests.Session()
    session.mount("https://", _PrivateCaAdapter())
    return session


class _PrivateCaAdapter(HTTPAdapter):
    def __init__(self) -> None:
        super().__init__()
        # It trusts no CA yet. requests loads those that the exporter names.
        self._context = create_urllib3_context()
        accept_private_cas(self._context)

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, {**pool, "ssl_context": self._context}
