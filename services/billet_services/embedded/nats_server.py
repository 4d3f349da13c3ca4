"""A nats-server with JetStream, on loopback."""

import socket
from pathlib import Path

from billet_services.embedded.binaries import find_nats_server
from billet_services.embedded.child import Child
from billet_services.embedded.ports import LOOPBACK, free_port


class NatsServer(Child):
    """Keeps its streams in `folder/nats`."""

    def __init__(self, folder: Path, *, port: int = 0) -> None:
        super().__init__("nats-server", folder)
        self.port = port or free_port()
        self.url = f"nats://{LOOPBACK}:{self.port}"
        self.options: list[str | Path] = ["--store_dir", folder / "nats"]

    def launch(self) -> None:
        self.stop_leftover()
        free_port(self.port)
        address = ["--addr", LOOPBACK, "--port", str(self.port)]
        self._spawn([find_nats_server(), "--jetstream", *address, *self.options])

    def is_ready(self) -> bool:
        # It greets clients only once JetStream has recovered its streams.
        try:
            with socket.create_connection((LOOPBACK, self.port), timeout=5) as connection:
                return connection.recv(4) == b"INFO"
        except OSError:
            return False
