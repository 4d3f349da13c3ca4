"""A real `billet api` or `billet console` on a free port, for as long as a `with` block lasts."""

import os

from billet_services.embedded.child import Child
from billet_services.embedded.ports import http_get
from tests.support.servers import BILLET, free_port


class WebServer(Child):
    def __init__(self, command, folder, env, arguments):
        super().__init__(command, folder)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = [*BILLET, command, "--port", str(self.port), *map(str, arguments)]
        self._env = os.environ | env

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def launch(self):
        self._spawn(self._command, env=self._env)

    def is_ready(self):
        return http_get(f"127.0.0.1:{self.port}", "/livez") is not None
