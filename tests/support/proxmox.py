"""Proxmox VE's API, as its documentation has it."""

import threading
from dataclasses import dataclass, field

GIB = 1024**3
TOKEN = "billet@pve!agent=6f1c0de5-secret"
AUDITOR = {"Datastore.Audit": 1, "Pool.Audit": 1, "Sys.Audit": 1, "VM.Audit": 1}
PATHS = ("/", "/access", "/access/groups", "/nodes", "/pool", "/sdn", "/storage", "/vms")


@dataclass
class Proxmox:
    """Replies as Proxmox VE's API documents."""

    url: str = ""
    resources: list = field(default_factory=list)
    permissions: dict = field(default_factory=lambda: dict.fromkeys(PATHS, AUDITOR))
    later_resources: list = field(default_factory=list)
    """The lists that take the place of `resources`, one after each time that it is read."""
    quorate: int | None = 1
    """None for a host that is in no cluster."""
    ha_manager: dict = field(default_factory=dict)
    containers: dict = field(default_factory=dict)
    """Each container's present configuration, by its host and `vmid`."""
    configs: dict = field(default_factory=dict)
    """Any guest's configuration, by `vmid`. A VM that has none here has an empty one."""
    routes: dict = field(default_factory=dict)
    """More replies, by path."""
    refused: dict = field(default_factory=dict)
    """A status for each path that fails."""
    calls: list = field(default_factory=list)
    failure: tuple | None = None
    thawed: threading.Event = field(default_factory=threading.Event)
    env: dict = field(default_factory=lambda: {"BILLET_PROXMOX_TOKEN": TOKEN})

    def respond(self, request):
        self.thawed.wait()
        if request.headers["Authorization"] != f"PVEAPIToken={TOKEN}":
            return 401, b""
        self.calls.append(path := request.path.removeprefix("/api2/json/"))
        if path in self.refused:
            return self.refused[path], {"data": None}
        data = self._routes(request).get(path)
        if path == "cluster/resources" and self.later_resources:
            self.resources = self.later_resources.pop(0)
        return self.failure or (501 if data is None else 200, {"data": data})

    def _routes(self, request):
        cluster = [] if self.quorate is None else [{"type": "cluster", "quorate": self.quorate}]
        # Every container has a new limit that waits for its next restart.
        pending = {} if request.query.get("current") == "1" else {"cores": 1}
        configs = {
            f"nodes/{guest['node']}/{guest['id']}/config": self.configs.get(guest["vmid"], {})
            for guest in self.resources
            if guest["type"] == "qemu" or guest.get("vmid") in self.configs
        }
        return (
            configs
            | self.routes
            | {
                "cluster/resources": self.resources,
                "access/permissions": self.permissions,
                "cluster/status": [*cluster, {"type": "node", "name": "pve-1", "online": 1}],
                "cluster/ha/status/manager_status": {"manager_status": self.ha_manager},
            }
            | {
                f"nodes/{host}/lxc/{vmid}/config": config | pending
                for (host, vmid), config in self.containers.items()
            }
        )


def a_host(name, **fields):
    size = {"maxcpu": 16, "maxmem": 64 * GIB, "cpu": 0.01, "mem": GIB}
    return {"id": f"node/{name}", "type": "node", "node": name, "status": "online"} | size | fields


def a_guest(vmid, name, **fields):
    place = {"id": f"qemu/{vmid}", "type": "qemu", "vmid": vmid, "name": name, "node": "pve-1"}
    return place | {"status": "running", "template": 0, "maxcpu": 2, "maxmem": 4 * GIB} | fields


def a_container(vmid, name, **fields):
    return a_guest(vmid, name, id=f"lxc/{vmid}", type="lxc", maxmem=GIB) | fields


def a_store(name, node="pve-1", **fields):
    place = {"id": f"storage/{node}/{name}", "type": "storage", "storage": name, "node": node}
    kind = {"plugintype": "lvmthin", "shared": 0, "content": "images,rootdir"}
    return place | kind | {"status": "available", "maxdisk": 1000 * GIB, "disk": 0} | fields


def an_unknown_guest(vmid, node="pve-1"):
    """A guest of which Proxmox has no figures: it is new, or its host has long been silent."""
    return {"id": f"qemu/{vmid}", "type": "qemu", "vmid": vmid, "node": node, "status": "unknown"}
