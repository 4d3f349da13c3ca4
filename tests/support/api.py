"""A real `billet api`."""

import httpx

from tests.support.web_server import WebServer


class ApiServer(WebServer):
    def __init__(self, folder, nats_url, *arguments, env=None):
        super().__init__("api", folder, {"BILLET_NATS_URL": nats_url} | (env or {}), arguments)

    def client(self, pool, token=None):
        """Its paths begin below the pool."""
        return httpx.AsyncClient(
            base_url=f"{self.url}/v1/pools/{pool}",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            trust_env=False,
            verify=False,  # There is no TLS, and loading the system's authorities is slow.
            timeout=60,
        )
