"""What the Proxmox agent says of each guest: its size, its disks, and whether it may move."""

from contextlib import aclosing

import pytest

from billet_services.agents.proxmox.api import Api
from billet_services.agents.proxmox.collector import Collector
from billet_services.agents.proxmox.identity import Identity
from billet_services.agents.reporting import Reporter
from tests.agents.test_proxmox import look, outcome_of
from tests.support.proxmox import GIB, TOKEN, a_container, a_guest, a_host, a_store
from tests.support.servers import free_port

HOSTS = ("pve-1", "pve-2", "pve-3")
LOCAL_DISK = {"scsi0": "lvm:vm-100-disk-0,size=32G"}


def with_guests(proxmox, *guests, config=None):
    proxmox.resources = [*map(a_host, HOSTS), *guests]
    for host in HOSTS:
        proxmox.resources += [
            a_store("lvm", host, disk=50 * GIB),
            a_store("zfs", host, plugintype="zfspool"),
            a_store("ceph", host, plugintype="rbd", shared=1, maxdisk=4000 * GIB, disk=10 * GIB),
            a_store("local", host, plugintype="dir", content="backup,iso"),
        ]
    proxmox.configs = {100: config or {}}
    proxmox.routes = {"cluster/ha/rules": []}


def request_of(seen, workload="web"):
    return seen.reports["pve-1"]["details"][workload]["request"]


def test_local_disks_count_on_their_host_and_shared_ones_once_for_the_cluster(proxmox):
    with_guests(
        proxmox,
        a_guest(100, "web", cpu=0.5, mem=GIB, memhost=3 * GIB),
        a_container(101, "dns", node="pve-2", status="stopped"),
        a_guest(900, "debian", status="stopped", template=1),
    )
    proxmox.configs = {
        100: {
            "scsi0": "lvm:vm-100-disk-0,iothread=1,size=60G",
            "virtio1": "size=0.5T,file=ceph:vm-100-disk-1",
            "ide2": "ceph:iso/debian.iso,media=cdrom,size=600M",
            "scsihw": "virtio-scsi-single",
        },
        101: {"cores": 2, "rootfs": "ceph:vm-101-disk-0,size=8G"},
        900: {"scsi0": "lvm:base-900-disk-0,size=40G"},
    }
    seen = look(proxmox)
    first, second = seen.reports["pve-1"], seen.reports["pve-2"]
    assert seen.errors == ""
    assert first["capacity"].keys() == {"cpu", "memory", "storage/lvm", "storage/zfs"}
    assert (first["requested"]["storage/lvm"], first["usage"]["storage/lvm"]) == ("100Gi", "50Gi")
    assert first["usage"].keys() == first["capacity"].keys()
    ceph = {"capacity": "4000Gi", "requested": "520Gi", "usage": "10Gi"}
    assert first["shared"] == second["shared"] == {"storage/ceph": ceph}
    disks = {"storage/ceph": "512Gi", "storage/lvm": "60Gi", "storage/zfs": "0"}
    assert first["details"]["web"]["resources"] == {"cpu": "2", "memory": "4Gi"} | disks
    usage = first["details"]["web"]["usage"]
    assert (usage["cpu"], usage["memory"], usage["storage/lvm"]) == ("1", "3Gi", "30Gi")
    assert second["counted"]["dns"]["storage/ceph"] == "8Gi"
    assert outcome_of(seen, {"storage/lvm": "940Gi"}) in ("placed pve-2", "placed pve-3")
    assert outcome_of(seen, {"storage/ceph": "3481Gi"}) == "waiting insufficient_capacity"


def test_a_host_offers_no_storage_that_is_inactive_there_or_ignored(proxmox):
    proxmox.resources = [
        a_host("pve-1"),
        a_store("nfs", shared=1, status="unknown"),
        a_store("scratch-1"),
    ]
    report = look(proxmox, "--ignore-storage", "scratch-*").report
    assert (report["capacity"].keys(), report["shared"]) == ({"cpu", "memory"}, {})


def test_more_storages_than_a_pool_has_names_for_leave_the_report_valid(proxmox):
    proxmox.resources = [a_host("pve-1"), *(a_store(f"lun-{n}") for n in range(70))]
    seen = look(proxmox)
    assert outcome_of(seen, {"cpu": 1}) == "placed pve-1"
    assert "--ignore-storage" in seen.errors


def test_a_token_that_sees_no_storage_gets_one_warning_and_moves_no_disk_blindly(proxmox):
    proxmox.resources = [*map(a_host, HOSTS), a_guest(100, "web")]
    proxmox.configs = {100: LOCAL_DISK}
    seen = look(proxmox)
    [warning] = seen.errors.splitlines()
    assert "'lvm'" in warning and "Datastore.Audit" in warning
    assert (seen.code, request_of(seen)) == (0, {})


@pytest.mark.parametrize(
    ("tags", "asked"),
    [
        ("prod", {"movable": True}),
        ("prod;Billet.Apart.DB", {"group": "db", "max_per_domain": 1, "movable": True}),
        ("billet.together.shop", {"bundle": "shop", "movable": True}),
        ("billet.pinned", {"selector": {"name": ["pve-1"]}}),
        (
            "billet.pinned.pve-3;billet.pinned.PVE-2",
            {"selector": {"name": ["pve-2", "pve-3"]}, "movable": True},
        ),
        ("billet.ignored;billet.apart.db", {"group": "db", "max_per_domain": 1}),
    ],
)
def test_tags_say_where_a_guest_may_run(proxmox, tags, asked):
    with_guests(proxmox, a_guest(100, "web", tags=tags))
    seen = look(proxmox)
    assert (request_of(seen), seen.errors) == (asked, "")


def test_a_tag_is_an_id_or_a_rule_and_never_both(proxmox):
    with_guests(proxmox, a_guest(100, "a", tags="billet.web;billet.together.shop"))
    seen = look(proxmox, "--identify-by", "tag", "--tag-prefix", "billet.")
    assert request_of(seen) == {"bundle": "shop", "movable": True}


STOPPED, CONTAINER = {"status": "stopped"}, {"type": "lxc", "id": "lxc/100"}
SNAPSHOT_ON_ZFS = {"scsi0": "zfs:vm-100-disk-0,size=8G", "parent": "before"}


@pytest.mark.parametrize(
    ("listed", "config", "warning"),
    [
        ({}, {"hostpci0": "mapping=gpu"}, "a device or a path of its host (hostpci0)"),
        ({}, {"usb0": "host=1-2", "scsi1": "/dev/sdb,size=1T"}, "(scsi1, usb0)"),
        ({}, {"virtiofs0": "share"}, "cannot migrate it live"),
        ({}, {"ide2": "local:iso/debian.iso,media=cdrom"}, "eject it"),
        ({}, {"scsi0": "zfs:base-900-disk-0/vm-100-disk-0,size=8G"}, "linked clone"),
        ({}, {"unused0": "lvm:vm-100-disk-1"}, "unknown size"),
        ({}, SNAPSHOT_ON_ZFS, "snapshots"),
        (STOPPED, LOCAL_DISK | {"parent": "before"}, "snapshots"),
        (STOPPED | CONTAINER, {"mp0": "/srv/media,mp=/media"}, "(mp0)"),
        ({"tags": "billet.ignore"}, {}, "'billet.ignore' is unknown"),
        ({"tags": "billet.apart.a;billet.apart.b"}, {}, "keep one"),
        ({"lock": "backup"}, {}, None),
        ({"hastate": "migrate"}, {}, None),
        (CONTAINER, {}, None),
    ],
)
def test_a_guest_that_cannot_migrate_is_not_movable(proxmox, listed, config, warning):
    with_guests(proxmox, a_guest(100, "web") | listed, config=config)
    seen = look(proxmox)
    assert "movable" not in request_of(seen)
    assert warning in seen.errors if warning else not seen.errors


@pytest.mark.parametrize(
    ("listed", "config"),
    [
        ({}, LOCAL_DISK | {"usb0": "spice", "serial0": "socket", "ide2": "none,media=cdrom"}),
        ({}, {"ide2": "lvm:vm-100-cloudinit,media=cdrom", "scsi1": "/dev/mapper/san,shared=1"}),
        ({}, {"scsi0": "ceph:base-900-disk-0/vm-100-disk-0,size=8G", "parent": "before"}),
        (STOPPED, SNAPSHOT_ON_ZFS),
        (STOPPED | CONTAINER, {}),
        (CONTAINER | {"tags": "billet.restart"}, {"mp0": "/mnt/nas,mp=/nas,shared=1"}),
        ({"hastate": "started"}, {}),
    ],
)
def test_what_only_looks_like_an_obstacle_is_none(proxmox, listed, config):
    with_guests(proxmox, a_guest(100, "web") | listed, config=config)
    seen = look(proxmox)
    assert (request_of(seen), seen.errors) == ({"movable": True}, "")


def test_guests_with_one_name_are_one_workload_of_their_sum_that_never_moves(proxmox):
    with_guests(proxmox, a_guest(100, "web"), a_guest(101, "web"))
    details = look(proxmox).reports["pve-1"]["details"]["web"]
    assert (details["resources"]["memory"], details["request"]) == ("8Gi", {})


def test_a_container_with_no_limit_has_no_size_in_cpus_and_moves_if_allowed(proxmox):
    with_guests(proxmox, a_container(100, "web", maxcpu=16, cpu=0.25))
    details = look(proxmox, "--restart-containers").reports["pve-1"]["details"]["web"]
    assert (details["resources"]["cpu"], details["usage"]["cpu"]) == ("0", "4")
    assert details["request"] == {"movable": True}


def test_a_vm_in_the_last_moment_of_a_migration_is_still_ready(proxmox):
    with_guests(proxmox, a_guest(100, "web", status="postmigrate", lock="migrate"))
    assert look(proxmox).reports["pve-1"]["ready"] == ["web"]


RULE = {"rule": "r", "resources": "ct:7,vm:100"}
NODES = "pve-2:2,pve-3"
ON_TWO_HOSTS = {"selector": {"name": ["pve-1", "pve-2"]}, "movable": True}


@pytest.mark.parametrize(
    ("routes", "asked"),
    [
        ({"ha/rules": [RULE | {"type": "node-affinity", "nodes": NODES}]}, ON_TWO_HOSTS),
        ({"ha/rules": [RULE | {"type": "resource-affinity"}]}, {}),
        ({"ha/rules": [RULE | {"type": "resource-affinity", "disable": 1}]}, {"movable": True}),
        (
            {
                "ha/groups": [{"group": "g", "nodes": NODES}],
                "ha/resources": [{"sid": "vm:100", "group": "g"}, {"sid": "vm:7"}],
            },
            ON_TWO_HOSTS,
        ),
        ({"ha/rules": [], "replication": [{"guest": 100, "target": "pve-2"}]}, ON_TWO_HOSTS),
        ({}, {}),
    ],
    ids=["hosts", "other guests", "disabled", "groups before 9.0", "replication", "unreadable"],
)
def test_proxmoxs_own_rules_limit_where_a_guest_goes(proxmox, routes, asked):
    with_guests(proxmox, a_guest(100, "web", hastate="started"))
    proxmox.routes = {f"cluster/{path}": reply for path, reply in routes.items()}
    assert request_of(look(proxmox)) == asked


async def test_a_configuration_is_read_again_as_soon_as_the_list_hints_at_a_change(proxmox):
    urls = [f"http://127.0.0.1:{free_port()}", proxmox.url]  # The first host is down.
    async with aclosing(Api(urls, TOKEN, ca_file=None, timeout_s=60)) as api:
        agent = Reporter(Collector(api, Identity()), labels={})
        for size in (32, 32, 64):
            config = {"scsi0": f"lvm:vm-100-disk-0,size={size}G"}
            with_guests(proxmox, a_guest(100, "web", maxdisk=size * GIB), config=config)
            assert (await agent.collect())["pve-1"].requested["storage/lvm"] == f"{size}Gi"
    assert proxmox.calls.count("nodes/pve-1/qemu/100/config") == 2
