"""A real `billet api`."""

import os

import httpx

from billet_services.embedded.child import Child
from billet_services.embedded.ports import http_get
from tests.support.servers import BILLET, free_port


class ApiServer(Child):
    def __init__(self, folder, nats_url, *arguments, env=None):
        super().__init__("api", folder)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = [*BILLET, "api", "--port", str(self.port), *map(str, arguments)]
        self._env = os.environ | {"BILLET_NATS_URL": nats_url} | (env or {})

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def launch(self):
        self._spawn(self._command, env=self._env)

    def is_ready(self):
        return http_get(f"127.0.0.1:{self.port}", "/livez") is not None

    def client(self, pool, token=None):
        """Its paths begin below the pool."""
        return httpx.AsyncClient(
            base_url=f"{self.url}/v1/pools/{pool}",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            trust_env=False,
            verify=False,  # There is no TLS, and loading the system's authorities is slow.
            timeout=60,
        )
