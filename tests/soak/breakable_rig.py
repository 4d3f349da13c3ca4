"""A rig whose hosts can fail too: it has a standby, small disks, and clocks that can be set."""

import asyncio
import contextlib

from tests.soak.rig import Rig
from tests.support import faketime
from tests.support.servers import BILLET, Postgres
from tests.support.small_disk import CannotMount, small_disk
from tests.support.standby import WITH_STANDBY, start_as_standby

DISK, CLOCK = "disk", "clock"

_DISK_OPTIONS = "size=512m"
_SETTINGS = WITH_STANDBY | {
    "max_connections": "300",  # Sessions outlast their clients in a split.
    "min_wal_size": "32MB",
    "max_wal_size": "64MB",
    "dynamic_shared_memory_type": "mmap",  # A killed primary then leaves nothing in /dev/shm.
}


class BreakableRig(Rig):
    def __init__(self, folder, **options):
        command = faketime.BILLET_WITH_CLOCK if faketime.LIBRARY else BILLET
        super().__init__(folder, command=command, **options)
        self.lacks = {}
        """`DISK` or `CLOCK`, if this machine cannot give it, and why."""
        self.disks = {}
        """By server."""
        self._mounts = contextlib.ExitStack()
        if faketime.LIBRARY:
            for replica in self.replicas:
                replica.clock = faketime.Clock(folder / f"{replica.name}.clock", is_for_python=True)
        else:
            self.lacks[CLOCK] = "libfaketime is not installed"

    async def __aexit__(self, *_):
        with self._mounts:
            await super().__aexit__()

    def _postgres_servers(self):
        kind = faketime.PostgresWithClock if faketime.LIBRARY else Postgres
        folders = [self.folder / f"postgres-{number}" for number in range(2)]
        for folder in folders:
            folder.mkdir()
        return [kind(folder, settings=_SETTINGS) for folder in folders]

    async def _start_servers(self):
        try:
            for database in self.databases:
                database.data = self._mount(database, database.data) / "postgres"
            for node in self.nodes.values():
                node.store = self._mount(node, node.store) / "nats"
        except CannotMount as error:
            self.lacks[DISK] = str(error)
        await super()._start_servers()
        await asyncio.to_thread(start_as_standby, self.databases[1], self.postgres)

    def _mount(self, server, data_folder):
        """Only its data goes there, so that its log has room to tell of a full disk."""
        disk = small_disk(data_folder.with_name("disk"), _DISK_OPTIONS)
        self.disks[server] = self._mounts.enter_context(disk)
        return self.disks[server]
