"""A nats-server with JetStream, on loopback."""

import json
import shutil
import socket
from pathlib import Path

from billet_services.embedded.binaries import find_nats_server
from billet_services.embedded.child import STOP_TIMEOUT_S, Child, process_exists, wait_for
from billet_services.embedded.ports import LOOPBACK, free_port, http_get, is_free


class NatsServer(Child):
    """Keeps its streams in `folder/nats`."""

    def __init__(self, folder: Path, *, port: int = 0) -> None:
        super().__init__("nats-server", folder)
        self.port = port or free_port()
        self.url = f"nats://{LOOPBACK}:{self.port}"
        self.store = folder / "nats"
        self._monitoring_address = f"{LOOPBACK}:{free_port()}"
        self._config = folder / "run" / "nats-server.conf"
        self.options: list[str | Path] = ["--config", self._config, "--store_dir", self.store]

    def launch(self) -> None:
        if leftover := self.stop_leftover():
            # A dying process closes its files one by one, so its port can outlast its lock.
            wait_for(lambda: is_free(self.port) or not process_exists(leftover), STOP_TIMEOUT_S)
        free_port(self.port)
        self._write_config()
        address = ["--addr", LOOPBACK, "--port", str(self.port)]
        self._spawn([find_nats_server(), "--jetstream", *address, *self.options])

    def is_ready(self) -> bool:
        # It greets clients only once JetStream has recovered its streams.
        try:
            with socket.create_connection((LOOPBACK, self.port), timeout=5) as connection:
                return connection.recv(4) == b"INFO"
        except OSError:
            return False

    def serves(self) -> bool:
        """It goes on greeting clients when JetStream has shut down, or a stream has failed."""
        if http_get(self._monitoring_address, "/healthz") is None:
            return False
        # Older servers call themselves healthy even if they could not load a stream.
        usage = http_get(self._monitoring_address, "/jsz")
        stored = len(list(self.store.glob("jetstream/*/streams/*/meta.inf")))
        return usage is not None and json.loads(usage).get("streams", 0) >= stored

    def _write_config(self) -> None:
        # By default JetStream allows itself a part of the space that is free when it starts, and
        # does not load streams whose limits add up to more. So allow it the whole disk.
        self.store.mkdir(exist_ok=True)
        disk_bytes = shutil.disk_usage(self.store).total
        text = f'http: "{self._monitoring_address}"\njetstream {{ max_file_store: {disk_bytes} }}\n'
        # A restart must not need to write, because the disk may be full.
        if not self._config.exists() or self._config.read_text() != text:
            self._config.write_text(text)
