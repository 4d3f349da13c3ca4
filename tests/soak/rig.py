"""What a soak runs on: Postgres, one or three NATS servers, and replicas behind proxies."""

import asyncio
import os
import re
import resource
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from billet_services.embedded.binaries import find_nats_server
from billet_services.embedded.child import stop_all
from billet_services.embedded.ports import LOOPBACK
from billet_services.embedded.service import Service
from tests.soak.proxy import Proxy
from tests.support.faketime import Clock
from tests.support.servers import BILLET, SERVICES, NatsServer, Postgres, free_port, psql

CRASHED = "no process ends by itself, or logs a traceback"
API = "api"
MEMORY_CAP_BYTES = 512 * 2**20
STREAM_BYTES = 16 * 2**20
WITH_BUGS = (sys.executable, "-P", str(Path(__file__).with_name("bugs.py")))
SOUND_CLUSTER = (2, 11)
"""When an older cluster changes leader, it may lose, double or keep what it acknowledged."""

_SIZES = """
SELECT relname, pg_total_relation_size(relid),
    (xpath('//n/text()', query_to_xml('SELECT count(*) AS n FROM ' || relname, true, true, '')))[1]
FROM pg_stat_user_tables ORDER BY 1
"""


def nats_version():
    said = subprocess.check_output([find_nats_server(), "--version"], text=True)
    return tuple(map(int, re.search(r"(\d+)\.(\d+)\.(\d+)", said).groups()))


class Replica(Service):
    """A service or the API, under a cap on memory. It reaches its servers through its own proxy."""

    def __init__(self, service, folder, name, command):
        super().__init__(service, folder, {}, name=name)
        self.proxy = Proxy()
        self.clock: Clock | None = None
        self.command = command

    def launch(self):
        port = self.health_address.rpartition(":")[2]
        arguments = ["api", "--port", port] if self.service == API else ["run", self.service]
        env = os.environ | self.env | (self.clock.env if self.clock else {})
        # Each thread of NumPy's would take a share of the cap, so it would depend on the cores.
        env |= {"BILLET_HEALTH_ADDRESS": self.health_address, "OMP_NUM_THREADS": "1"}
        self._spawn([*self.command, *arguments], env=env)
        if sys.platform == "linux":
            resource.prlimit(self.pid, resource.RLIMIT_DATA, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))

    def memory_bytes(self):
        status = Path(f"/proc/{self.pid}/status")
        lines = status.read_text().splitlines() if status.exists() else []
        return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmRSS:"))


class Rig:
    """One Postgres, on the machine's own disk and clock."""

    def __init__(self, folder, *, nodes=1, replicas=2, command=BILLET, with_api=True, env=None):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.databases = self._postgres_servers()
        """The primary comes first."""
        self.nodes = _nats_servers(folder, nodes)
        self.nats_urls = [node.url for node in self.nodes.values()]
        self.replicas = [
            Replica(service, folder, f"{service}-{number}", command)
            for service in SERVICES
            for number in range(replicas)
        ]
        self.api_url = None
        if with_api:
            self.replicas.append(api := Replica(API, folder, API, command))
            self.api_url = f"http://{api.health_address}"
        self._command = command
        self._settings = {
            "BILLET_STREAM_REPLICAS": str(nodes),
            "BILLET_STREAM_INPUT_SIZE": str(STREAM_BYTES),
            "BILLET_STREAM_EVENTS_SIZE": str(STREAM_BYTES),
        } | (env or {})

    @property
    def postgres(self):
        return self.databases[0]

    @property
    def servers(self):
        return [*self.databases, *self.nodes.values()]

    @property
    def env(self):
        """For a command that reaches the servers directly."""
        urls = {
            "BILLET_DATABASE_URL": self.postgres.url,
            "BILLET_NATS_URL": ",".join(self.nats_urls),
        }
        return self._settings | urls

    async def __aenter__(self):
        try:
            await self._start_servers()
            await asyncio.to_thread(self.migrate, self._command)
            for replica in self.replicas:
                replica.env = self._settings | await self._urls_through(replica.proxy)
            await side_by_side(replica.start for replica in self.replicas)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_):
        await asyncio.to_thread(stop_all, self.replicas)
        for replica in self.replicas:
            replica.proxy.close()
        await asyncio.to_thread(stop_all, self.servers)
        for database in self.databases:
            database.close()

    def migrate(self, command):
        env = os.environ | self.env
        done = subprocess.run([*command, "migrate"], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def replicas_of(self, *services):
        return [replica for replica in self.replicas if replica.service in services]

    def wipe_nats(self):
        for node in self.nodes.values():
            node.kill()
        for node in self.nodes.values():
            shutil.rmtree(node.store)

    def tables(self):
        """Each table's bytes on disk, with its indexes, and its rows."""
        rows = (line.split("|") for line in psql(self.postgres, _SIZES).splitlines())
        return {name: (int(size), int(count)) for name, size, count in rows}

    def crashes(self):
        """As violations."""
        return [
            (child.name, CRASHED, f"see {child.log_file}")
            for child in [*self.replicas, *self.servers]
            if not child.running or "Traceback" in child.log()
        ]

    def _postgres_servers(self):
        return [Postgres(self.folder)]

    async def _start_servers(self):
        await side_by_side(server.start for server in [self.postgres, *self.nodes.values()])

    async def _urls_through(self, proxy):
        hosts, nats_urls = [], []
        for database in self.databases:
            socket = str(database.socket_dir / ".s.PGSQL.5432")
            port = await proxy.listen(database, partial(asyncio.open_unix_connection, socket))
            hosts.append(f"{LOOPBACK}:{port}")
        for node in self.nodes.values():
            port = await proxy.listen(node, partial(asyncio.open_connection, LOOPBACK, node.port))
            nats_urls.append(f"nats://{LOOPBACK}:{port}")
        parameters = "sslmode=disable&target_session_attrs=read-write"
        return {
            "BILLET_DATABASE_URL": f"postgresql://billet@{','.join(hosts)}/billet?{parameters}",
            "BILLET_NATS_URL": ",".join(nats_urls),
        }


async def side_by_side(calls):
    """Run blocking calls in threads. All have ended by the time that one's failure is raised."""
    for result in await asyncio.gather(*map(asyncio.to_thread, calls), return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


def _nats_servers(folder, count):
    ports = {f"nats-{number}": free_port() for number in range(count)}
    routes = ", ".join(f'"nats://{LOOPBACK}:{port}"' for port in ports.values())
    servers = {}
    for name, port in ports.items():
        config = folder / f"{name}.conf"
        # With no advertising, a replica cannot learn a way round its proxy.
        cluster = f'name: soak, listen: "{LOOPBACK}:{port}", routes: [{routes}], no_advertise: true'
        # The runbook asks for a limit, which would otherwise depend on the disk's free space.
        settings = f"server_name: {name}\njetstream {{ max_file_store: {8 * STREAM_BYTES} }}\n"
        config.write_text(settings + f"cluster {{ {cluster} }}\n" * (count > 1))
        servers[name] = NatsServer(folder / name, config=config)
    return servers
