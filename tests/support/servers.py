"""Real servers and real Billet processes for tests, to start, signal, kill and restart.

    with Deployment(tmp_path) as billet:                   # its own Postgres and nats-server
        billet.start(replicas=2)
        billet.replicas("placement")[0].kill()
        billet.postgres.send_signal(signal.SIGSTOP)
        billet.nats.kill(); billet.nats.start()            # same data, same URL

Every process is a `billet_services.embedded.child.Child`: `start` (until ready), `launch`
(at once), `wait_ready`, `stop`, `kill`, `send_signal`, `running`, `pid` and `log()`. All of it
blocks, so call it through `asyncio.to_thread` where an event loop must keep turning.
"""

import os
import subprocess
import uuid
from pathlib import Path

from billet_services.embedded import nats_server, postgres
from billet_services.embedded.child import stop_all
from billet_services.embedded.ports import free_port
from billet_services.embedded.service import BILLET, SERVICES, Migration, Service

__all__ = [
    "BILLET",
    "SERVICES",
    "Deployment",
    "NatsServer",
    "Postgres",
    "create_database",
    "free_port",
    "psql",
    "run_billet",
]


class NatsServer(nats_server.NatsServer):
    """It keeps its streams in `store`, unless the file `config` names a place."""

    def __init__(self, folder: Path, *, port=0, config: Path | None = None):
        super().__init__(folder, port=port)
        self.config = config

    def launch(self):
        if self.config:
            monitoring_port = self._monitoring_address.rpartition(":")[2]
            self.options = ["--config", self.config, "--http_port", monitoring_port]
            if "store_dir" not in self.config.read_text():
                self.options += ["--store_dir", self.store]
        super().launch()


class Postgres(postgres.Postgres):
    def __init__(self, folder: Path, *, settings=None):
        super().__init__(folder)
        self.settings |= settings or {}

    def url_of(self, database: str) -> str:
        return self.url.replace(f"@/{postgres.DATABASE}?", f"@/{database}?")

    def takes_logins(self) -> bool:
        """Unlike `is_ready`, it is false during the recovery after one of its processes crashed."""
        return subprocess.run([self.bin_dir / "pg_isready", "-q", "-d", self.url]).returncode == 0


def psql(postgres: Postgres, sql: str, url: str | None = None) -> str:
    """Run SQL, and return its rows as text."""
    command = [postgres.bin_dir / "psql", "-XqAt", "-d", url or postgres.url, "-c", sql]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def create_database(postgres: Postgres) -> str:
    """The URL of a new, empty database."""
    name = f"test_{uuid.uuid4().hex[:12]}"
    psql(postgres, f"CREATE DATABASE {name}")
    return postgres.url_of(name)


def run_billet(*arguments, env=None, timeout=90, **options) -> subprocess.CompletedProcess[str]:
    """Run the `billet` command to its end, with `env` on top of this environment."""
    return subprocess.run(
        [*BILLET, *map(str, arguments)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )


class Deployment:
    """Any number of replicas on the given servers, or on servers of its own where none is given."""

    def __init__(self, folder: Path, *, database_url=None, nats_url=None, env=None):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.postgres = None if database_url else Postgres(folder)
        self.nats = None if nats_url else NatsServer(folder)
        self.database_url = database_url or self.postgres.url
        self.nats_url = nats_url or self.nats.url
        urls = {"BILLET_DATABASE_URL": self.database_url, "BILLET_NATS_URL": self.nats_url}
        self.env = urls | (env or {})
        self.services: list[Service] = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def servers(self):
        return [server for server in (self.postgres, self.nats) if server]

    def start(self, services=SERVICES, *, replicas=1):
        """Start the servers, migrate, and return once each replica of each service is ready."""
        self.start_servers()
        self.migrate()
        self.start_services(services, replicas=replicas)
        return self

    def start_servers(self):
        for server in self.servers:
            if not server.running:
                server.start()

    def migrate(self, env=None):
        Migration(self.folder, self.env | (env or {})).start()

    def start_services(self, services=SERVICES, *, replicas=1, env=None):
        added = [self.add(service, env=env) for service in services for _ in range(replicas)]
        for replica in added:
            replica.wait_ready()
        return added

    def add(self, service, *, env=None) -> Service:
        """Launch one more replica, without waiting for it."""
        name = f"{service}-{len(self.replicas(service))}"
        replica = Service(service, self.folder, self.env | (env or {}), name=name)
        self.services.append(replica)
        replica.launch()
        return replica

    def replicas(self, service) -> list[Service]:
        return [replica for replica in self.services if replica.service == service]

    def stop_services(self):
        stop_all(self.services)

    def logs(self, lines=40) -> str:
        """The end of every process's log."""
        return "\n".join(
            f"--- {child.name}\n" + "\n".join(child.log().splitlines()[-lines:])
            for child in [*self.services, *self.servers]
        )

    def close(self):
        self.stop_services()
        stop_all(self.servers)
        if self.postgres:
            self.postgres.close()
