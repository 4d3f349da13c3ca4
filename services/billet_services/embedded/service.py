"""Billet's own processes: the five services, and the migration that goes before them."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from billet_services.embedded.child import Child
from billet_services.embedded.ports import LOOPBACK, free_port, http_get

SERVICES = ("capacity-reporting", "placement", "placement-sync", "pending-cleanup", "query")
# -P keeps a `billet.py` in the working folder from being imported instead of the package.
BILLET = (sys.executable, "-P", "-m", "billet_services.cli")


class Service(Child):
    """One `billet run`, with `env` on top of this process's environment."""

    def __init__(
        self, service: str, folder: Path, env: Mapping[str, str], *, name: str | None = None
    ) -> None:
        super().__init__(name or service, folder)
        self.service = service
        self.env = dict(env)
        self.health_address = f"{LOOPBACK}:{free_port()}"

    def launch(self) -> None:
        env = {**os.environ, **self.env, "BILLET_HEALTH_ADDRESS": self.health_address}
        self._spawn([*BILLET, "run", self.service], env=env)

    def is_ready(self) -> bool:
        return http_get(self.health_address, "/readyz") is not None

    def serves(self) -> bool:
        # A service is also not ready while a server is away, which a restart would not cure.
        return http_get(self.health_address, "/livez") is not None


class Migration(Child):
    """One `billet migrate`. It takes as long as the data needs."""

    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        super().__init__("migrate", folder)
        self.env = dict(env)

    def launch(self) -> None:
        self._spawn([*BILLET, "migrate"], env={**os.environ, **self.env})

    def is_ready(self) -> bool:
        return self.wait_ended(0) == 0

    def start(self) -> None:
        self.launch()
        self.wait_ended(float("inf"))
        if not self.is_ready():
            raise self.failure("failed")
