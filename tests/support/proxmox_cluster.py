"""A Proxmox VE cluster that has state: guests migrate, tasks run and fail, and hosts go down.

It answers the calls of the agent and the migrator, with the privileges that Proxmox asks for. Like
Proxmox, it migrates a guest whether or not there is room. It notes each overbooking instead.
"""

import re
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

from tests.support.proxmox import AUDITOR, GIB, PATHS

AGENT_TOKEN = "billet@pve!agent=SECRET"
MIGRATOR_TOKEN = "billet-migrator@pve!migrator=SECRET"
PERMISSIONS = {
    AGENT_TOKEN: dict.fromkeys(PATHS, AUDITOR),
    MIGRATOR_TOKEN: {"/vms": {"VM.Audit": 1, "VM.Migrate": 1}, "/nodes": {"Sys.Audit": 1}},
}
LOCAL, SHARED = "local-lvm", "ceph"
VCPUS_PER_CPU = 4
OPTIONS = {"qemu": {"target", "online", "with-local-disks"}, "lxc": {"target", "restart"}}


class Refusal(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


@dataclass
class Host:
    name: str
    cpus: int = 16
    memory_gib: int = 64
    local_gib: int = 1000
    is_online: bool = True


@dataclass
class Guest:
    vmid: int
    name: str
    host: str
    cores: int = 2
    memory_gib: int = 4
    disk_gib: int = 32
    store: str = SHARED
    kind: str = "qemu"
    tags: str = ""
    is_running: bool = True
    is_template: bool = False
    busy: float = 0.7
    """The share of its memory that it uses. It uses a fifth as much of its CPUs."""
    hastate: str | None = None
    lock: str = ""
    more_config: dict = field(default_factory=dict)
    next_failure: str | None = None
    """Its next migration fails with this message."""

    def config(self):
        disk = "scsi0" if self.kind == "qemu" else "rootfs"
        volume = f"{self.store}:vm-{self.vmid}-disk-0,size={self.disk_gib}G"
        size = {"cores": self.cores, "memory": str(self.memory_gib * 1024), disk: volume}
        return size | self.more_config

    @property
    def cpus_used(self):
        return self.cores * self.busy / 5 * self.is_running

    @property
    def memory_used(self):
        return int(self.memory_gib * GIB * self.busy * self.is_running)


@dataclass
class Task:
    upid: str
    type: str
    guest: Guest
    source: str
    destination: str
    status: str = "RUNNING"
    log: list = field(default_factory=list)


class Cluster:
    def __init__(self, hosts, guests, *, shared_gib=20_000, migration_s=0.05, ha_round_s=0.1):
        self.hosts = {host.name: host for host in hosts}
        self.guests = {guest.name: guest for guest in guests}
        self.shared_gib, self.migration_s, self.ha_round_s = shared_gib, migration_s, ha_round_s
        self.is_held = False
        """While it is set, no migration ends."""
        self.tasks = []
        self.calls = Counter()
        self.overbooked = set()
        self.lock = threading.RLock()
        self._due = []
        self._check_room()

    # What an administrator does and sees.

    def change(self, name, **fields):
        with self.lock:
            for key, value in fields.items():
                setattr(self.guests[name], key, value)
            self._check_room()

    def power(self, host, *, is_on):
        with self.lock:
            self.hosts[host].is_online = is_on
            if not is_on:
                for task in self.running():
                    if host in (task.source, task.destination):
                        self._end(task, "the connection was lost")
                self._later(3 * self.ha_round_s, self._recover_from, host)

    def guests_on(self, host):
        return [guest for guest in self.guests.values() if guest.host == host]

    def migrations(self, name=None):
        real = (task for task in self.tasks if task.type != "hamigrate")
        return [task for task in real if name in (None, task.guest.name)]

    def running(self):
        return [task for task in self.tasks if task.status == "RUNNING"]

    def memory_used(self, host):
        return 2 * GIB + sum(guest.memory_used for guest in self._taking_room_on(host))

    # The API.

    def respond(self, request):
        with self.lock:
            self._catch_up()
            token = request.headers.get("Authorization", "").removeprefix("PVEAPIToken=")
            if token not in PERMISSIONS:
                return 401, b""
            path = unquote(request.path.removeprefix("/api2/json/"))
            self.calls[token, path] += 1
            try:
                return 200, {"data": self._answer(token, path, request)}
            except Refusal as refusal:
                return refusal.status, {"data": None, "message": f"{refusal}\n"}

    def _answer(self, token, path, request):
        match path.split("/"):
            case ["access", "permissions"]:
                return PERMISSIONS[token]
            case ["cluster", "resources"]:
                return self._resources(with_stores="/storage" in PERMISSIONS[token])
            case ["cluster", "replication"]:
                return []
            case ["cluster", "status"]:
                _demand(token, "/", "Sys.Audit")
                return [{"type": "cluster", "name": "lab", "quorate": 1}]
            case ["cluster", "ha", "rules"]:
                _demand(token, "/", "Sys.Audit")
                return []
            case ["nodes", host, *_] if host not in self._online():
                raise Refusal(595, "No route to host")
            case ["nodes", host, "tasks"]:
                return self._task_list(host, request.query)
            case ["nodes", _, "tasks", upid, "log"]:
                [task] = [task for task in self.tasks if task.upid == upid]
                lines = task.log[: int(request.query.get("limit", 50))]
                return [{"n": n, "t": line} for n, line in enumerate(lines, 1)]
            case ["nodes", host, kind, vmid, "config"]:
                return self._guest(host, kind, vmid).config()
            case ["nodes", host, kind, vmid, "migrate"] if request.body:
                _demand(token, "/vms", "VM.Migrate")
                form = dict(parse_qsl(request.body.decode()))
                return self._migrate(self._guest(host, kind, vmid), form, token.partition("=")[0])
        raise Refusal(501, f"Method '{path}' not implemented")

    def _guest(self, host, kind, vmid):
        for guest in self.guests_on(host):
            if (guest.kind, str(guest.vmid)) == (kind, vmid):
                return guest
        raise Refusal(500, f"Configuration file 'nodes/{host}/{kind}/{vmid}.conf' does not exist")

    def _resources(self, *, with_stores):
        entries = [*map(self._host_entry, self.hosts.values())]
        entries += map(_guest_entry, self.guests.values())
        for host in self.hosts.values() if with_stores else ():
            for store, size_gib in ((LOCAL, host.local_gib), (SHARED, self.shared_gib)):
                entries.append(
                    {"id": f"storage/{host.name}/{store}", "type": "storage", "storage": store}
                    | {"node": host.name, "status": "available", "content": "images,rootdir"}
                    | {"plugintype": "lvmthin" if store == LOCAL else "rbd"}
                    | {"shared": int(store == SHARED), "maxdisk": size_gib * GIB}
                    | {"disk": self._promised_gib(store, host.name) * GIB * 2 // 5}
                )
        return entries

    def _host_entry(self, host):
        cpus_used = sum(guest.cpus_used for guest in self.guests_on(host.name))
        return {
            "id": f"node/{host.name}",
            "type": "node",
            "node": host.name,
            "status": "online" if host.is_online else "offline",
            "hastate": "online" if host.is_online else "unknown",
            "maxcpu": host.cpus,
            "maxmem": host.memory_gib * GIB,
            "cpu": min(1, cpus_used / host.cpus),
            "mem": self.memory_used(host.name),
        }

    def _task_list(self, host, query):
        shows_running = query.get("source") in ("active", "all")
        return [
            {
                "upid": task.upid,
                "type": task.type,
                "id": str(task.guest.vmid),
                "status": task.status,
            }
            for task in reversed(self.tasks)
            if task.source == host
            and query.get("vmid") in (None, str(task.guest.vmid))
            and (shows_running or task.status != "RUNNING")
        ][:50]

    # Migrations.

    def _migrate(self, guest, form, user):
        if form.keys() - OPTIONS[guest.kind] or form["target"] == guest.host:
            raise Refusal(400, "Parameter verification failed.")
        if form["target"] not in self.hosts:
            raise Refusal(500, f"no such cluster node '{form['target']}'")
        if guest.lock:
            raise Refusal(500, f"VM is locked ({guest.lock})")
        if guest.is_running and not form.keys() & {"online", "restart"}:
            raise Refusal(500, "can't migrate a running guest without --online or --restart")
        if guest.hastate:
            request = self._new_task("hamigrate", guest, form["target"], user)
            request.status = "OK"
            self._later(self.ha_round_s, self._migrate_for_ha, guest, form["target"])
            return request.upid
        task = self._begin(guest, form["target"], user)
        if guest.kind == "qemu" and guest.store == LOCAL and "with-local-disks" not in form:
            self._end(task, "can't live migrate attached local disks")
        return task.upid

    def _migrate_for_ha(self, guest, destination):
        if guest.hastate != "migrate" and guest.host != destination:
            guest.hastate = "migrate"
            self._later(self.ha_round_s, self._begin, guest, destination, "root@pam")

    def _begin(self, guest, destination, user):
        kind = "qmigrate" if guest.kind == "qemu" else "vzmigrate"
        task = self._new_task(kind, guest, destination, user)
        task.log += [f"2030-01-01 12:00:00 migration active, {n}% done" for n in range(60)]
        guest.lock = "migrate"
        if any(re.fullmatch(r"hostpci\d+", key) for key in guest.more_config):
            self._end(task, "can't migrate VM which uses local devices: hostpci0")
        elif {guest.host, destination} - self._online():
            self._end(task, "Can't connect to destination address using public key")
        self._check_room()
        self._later(self.migration_s, self._finish, task)
        return task

    def _new_task(self, kind, guest, destination, user):
        upid = f"UPID:{guest.host}:{len(self.tasks):08X}:0:{int(time.time()):08X}"
        task = Task(f"{upid}:{kind}:{guest.vmid}:{user}:", kind, guest, guest.host, destination)
        self.tasks.append(task)
        return task

    def _finish(self, task):
        if self.is_held:
            self._later(self.migration_s, self._finish, task)
        elif task.status == "RUNNING":
            failure, task.guest.next_failure = task.guest.next_failure, None
            self._end(task, failure)

    def _end(self, task, failure):
        guest = task.guest
        guest.lock, task.status = "", "migration aborted" if failure else "OK"
        if failure:
            task.log.append(f"2030-01-01 12:00:09 ERROR: {failure}")
        else:
            guest.host = task.destination
        task.log.append(f"TASK ERROR: {task.status}" if failure else "TASK OK")
        if guest.hastate:
            self._later(self.ha_round_s, setattr, guest, "hastate", "started")

    def _recover_from(self, host):
        """High availability starts a fenced host's guests where the most memory is left."""
        for guest in self.guests_on(host) if host not in self._online() else ():
            if guest.hastate and guest.store == SHARED:
                guest.host = max(sorted(self._online()), key=self._memory_left_gib)
        self._check_room()

    def _later(self, delay_s, action, *arguments):
        self._due.append((time.monotonic() + delay_s, action, arguments))

    def _catch_up(self):
        now, waiting, self._due = time.monotonic(), self._due, []
        for at, action, arguments in waiting:
            if at <= now:
                action(*arguments)
            else:
                self._due.append((at, action, arguments))

    # Room. A guest that migrates takes it on both hosts.

    def _online(self):
        return {host.name for host in self.hosts.values() if host.is_online}

    def _taking_room_on(self, host):
        arriving = [task.guest for task in self.running() if task.destination == host]
        return self.guests_on(host) + arriving

    def _memory_left_gib(self, host):
        guests = (guest for guest in self._taking_room_on(host) if not guest.is_template)
        return self.hosts[host].memory_gib - sum(guest.memory_gib for guest in guests)

    def _promised_gib(self, store, host):
        guests = self.guests.values() if store == SHARED else self._taking_room_on(host)
        return sum(guest.disk_gib for guest in guests if guest.store == store)

    def _check_room(self):
        for name, host in self.hosts.items():
            cores = sum(g.cores for g in self._taking_room_on(name) if not g.is_template)
            left = {
                "memory": self._memory_left_gib(name),
                "cpu": host.cpus * VCPUS_PER_CPU - cores,
                LOCAL: host.local_gib - self._promised_gib(LOCAL, name),
                SHARED: self.shared_gib - self._promised_gib(SHARED, name),
            }
            self.overbooked.update(f"{what} on {name}" for what, has in left.items() if has < 0)


def _demand(token, path, privilege):
    if privilege not in PERMISSIONS[token].get(path, {}):
        raise Refusal(403, f"Permission check failed ({path}, {privilege})")


def _guest_entry(guest):
    optional = {"tags": guest.tags, "lock": guest.lock, "hastate": guest.hastate}
    return {key: value for key, value in optional.items() if value} | {
        "id": f"{guest.kind}/{guest.vmid}",
        "type": guest.kind,
        "vmid": guest.vmid,
        "name": guest.name,
        "node": guest.host,
        "status": "running" if guest.is_running else "stopped",
        "template": int(guest.is_template),
        "maxcpu": guest.cores,
        "cpu": guest.cpus_used / guest.cores,
        "maxmem": guest.memory_gib * GIB,
        "mem": guest.memory_used,
        "maxdisk": guest.disk_gib * GIB,
    }
