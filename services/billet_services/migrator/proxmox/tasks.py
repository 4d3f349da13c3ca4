"""Proxmox's tasks, which are the only record that it keeps of a migration."""

import re
from urllib.parse import quote

from msgspec import Struct

from billet_services.agents.proxmox.api import Api, Reply
from billet_services.agents.proxmox.resources import host_path
from billet_services.agents.snapshot import CollectionFailed

_HA_REQUEST = "hamigrate"
_TYPES = ("qmigrate", "vzmigrate", _HA_REQUEST)
_COMPLAINT = re.compile(r"(?:[-\d]+ [:\d]+ )?(?:(?:TASK )?ERROR: (.+)|(can(?:'t|not) .+))")
_LOG_LINES = 100_000
_COMPLAINTS, _COMPLAINT_LENGTH = 3, 300


class Task(Struct, frozen=True):
    upid: str
    type: str
    status: str = "RUNNING"
    """Once it has ended: `OK`, a count of warnings, or its error."""

    @property
    def is_running(self) -> bool:
        return self.status == "RUNNING"

    @property
    def has_failed(self) -> bool:
        return not re.fullmatch(r"RUNNING|OK|WARNINGS: \d+", self.status)

    @property
    def is_ha_request(self) -> bool:
        """It ends at once. Some seconds later, high availability starts a task of its own."""
        return self.type == _HA_REQUEST


class _Line(Struct, frozen=True):
    t: str = ""


async def migration_tasks(api: Api, host: str, vmid: int) -> list[Task]:
    """A guest's latest migrations from a host, whoever started them, with the newest first."""
    tasks = await api.get(f"{host_path(host)}/tasks?vmid={vmid}&source=all", Reply[list[Task]])
    return [task for task in tasks if task.type in _TYPES]


async def failure_of(api: Api, host: str, task: Task) -> str:
    """A failed task's status only says `migration aborted`. The cause is in its log."""
    path = f"{host_path(host)}/tasks/{quote(task.upid, safe='')}/log?limit={_LOG_LINES}"
    try:
        lines = await api.get(path, Reply[list[_Line]])
    except CollectionFailed:
        return task.status
    found = filter(None, (_COMPLAINT.fullmatch(line.t) for line in lines))
    complaints = [(each[1] or each[2])[:_COMPLAINT_LENGTH] for each in found]
    return "; ".join(complaints[:_COMPLAINTS]) or task.status
