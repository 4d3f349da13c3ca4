"""`billet agent proxmox`, against a server that replies as Proxmox's API documents."""

import json
import sys
from contextlib import aclosing

import pytest
import trustme

import billet
from billet import queries
from billet_scheduling.messages import read_message
from billet_services.agents.proxmox import collector, config_cache
from billet_services.agents.proxmox.api import Api
from billet_services.agents.proxmox.identity import Identity
from billet_services.agents.reporting import Reporter
from tests.support.agents import dry_run
from tests.support.http import json_server
from tests.support.proxmox import GIB, TOKEN, a_container, a_guest, a_host, an_unknown_guest
from tests.support.sandbox import Sandbox
from tests.support.servers import free_port


def look(proxmox, *arguments, url=None):
    return dry_run("proxmox", "--url", url or proxmox.url, *arguments, env=proxmox.env)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(collector, "LOOK_AGAIN_EVERY_S", 0.01)


@pytest.fixture
async def agent(proxmox):
    """An agent that lasts for several rounds."""
    async with aclosing(Api([proxmox.url], TOKEN, ca_file=None, timeout_s=60)) as api:
        yield Reporter(collector.Collector(api, Identity()), labels={})


def outcome_of(seen, resources):
    """What becomes of one request in a pool that has these reports."""
    pool = Sandbox()
    for report in seen.reports.values():
        pool.report(**{k: v for k, v in report.items() if k not in ("type", "observed_at")})
    pool.request("new", resources)
    return pool.state("new")


def health_of(seen):
    return {target: report["healthy"] for target, report in seen.reports.items()}


def test_each_host_is_a_target_and_every_guest_but_a_template_counts(proxmox):
    proxmox.resources = [
        a_host("PVE-1", cpu=0.25, mem=10 * GIB),
        a_host("pve-2"),
        a_guest(100, "web", node="PVE-1"),
        a_guest(101, "spare", node="PVE-1", status="stopped", hastate=None),
        a_container(102, "dns", node="PVE-1", maxcpu=0.1, maxmem=GIB // 2),
        a_guest(900, "debian", node="PVE-1", status="stopped", template=1),
        {"id": "storage/pve-2/local", "type": "storage", "node": "pve-2", "status": "available"},
        {"id": "/pool/prod", "type": "pool", "maxmem": 99 * GIB, "maxcpu": 99},
    ]
    proxmox.configs = {102: {"cpulimit": "0.1"}}
    seen = look(proxmox, "--label", "site=lab")
    assert (seen.code, seen.errors, list(seen.reports)) == (0, "", ["pve-1", "pve-2"])
    first = seen.reports["pve-1"]
    assert first["capacity"] == {"cpu": "16", "memory": "64Gi"}
    assert first["requested"] == {"cpu": "4100m", "memory": "8704Mi"}
    assert first["usage"] == {"cpu": "4", "memory": "10Gi"}
    assert (first["ready"], first["not_ready"]) == (["dns", "web"], ["spare"])
    assert first["counted"] == {"spare": {"cpu": "2", "memory": "4Gi"}}
    assert seen.reports["pve-2"]["labels"] == {"site": "lab"}
    read_message("billet.v1.report.default.pve-1", json.dumps(first).encode())


def test_an_offline_hosts_last_figures_are_not_current_and_the_others_go_on(proxmox):
    proxmox.resources = [a_host("pve-1", status="offline"), a_guest(100, "web"), a_host("pve-2")]
    seen = look(proxmox)
    assert {t: (r["healthy"], r["current"]) for t, r in seen.reports.items()} == {
        "pve-1": (False, False),
        "pve-2": (True, True),
    }
    assert seen.code == 0


async def test_a_host_that_has_long_been_offline_is_unhealthy_and_keeps_its_guests(
    proxmox, agent, billet_url, pool_name
):
    proxmox.resources = [a_host("pve-1"), a_guest(100, "web")]
    async with billet.connect(billet_url, pool=pool_name) as client:
        await agent.report(client)
        # After five minutes, Proxmox forgets the sizes of the host and the names of its guests.
        offline = {"id": "node/pve-1", "type": "node", "node": "pve-1", "status": "offline"}
        proxmox.resources = [offline, an_unknown_guest(100)]
        await agent.report(client)
        [host] = (await client.query("targets", queries.TargetsRequest(), queries.Targets)).targets
        assert (host.state, host.guests) == ("unhealthy", 1)
        assert (await client.place("new", {"cpu": 1})).detail == {"unhealthy": 1}
    assert proxmox.calls.count("cluster/resources") == 2


@pytest.mark.parametrize("is_old", [False, True], ids=["8.3 or later", "before 8.3"])
@pytest.mark.parametrize(
    ("state", "cause"),
    [("maintenance", "HA maintenance"), ("fence", "being fenced"), ("unknown", "the quorum")],
)
def test_an_empty_host_that_ha_does_not_use_takes_nothing(proxmox, is_old, state, cause):
    states = {"pve-a": state, "pve-b": "online"}
    proxmox.ha_manager = {"node_status": states}
    proxmox.resources = [
        *(a_host(name, **({} if is_old else {"hastate": states[name]})) for name in states),
        a_guest(120, "db", node="pve-b", hastate="started", maxcpu=4, maxmem=16 * GIB),
    ]
    seen = look(proxmox)
    assert health_of(seen) == {"pve-a": False, "pve-b": True}
    assert outcome_of(seen, {"cpu": 2, "memory": "4Gi"}) == "placed pve-b"
    assert cause in seen.errors


def test_an_idle_ha_manager_closes_a_host_for_maintenance_but_not_for_an_old_absence(proxmox):
    proxmox.resources = [a_host("pve-1", hastate="unknown"), a_host("pve-2", hastate="maintenance")]
    assert health_of(look(proxmox)) == {"pve-1": True, "pve-2": False}


@pytest.mark.parametrize(("quorate", "healthy"), [(0, False), (1, True), (None, True)])
def test_a_cluster_without_quorum_takes_nothing_and_a_lone_host_needs_none(
    proxmox, quorate, healthy
):
    proxmox.resources, proxmox.quorate = [a_host("pve-1"), a_host("pve-2")], quorate
    seen = look(proxmox)
    assert health_of(seen) == {"pve-1": healthy, "pve-2": healthy}
    assert ("has no quorum" in seen.errors) != healthy


def test_a_token_that_may_not_ask_about_quorum_still_works_with_a_warning(proxmox):
    proxmox.resources = [a_host("pve-1")]
    proxmox.refused = {"cluster/status": 403, "cluster/ha/status/manager_status": 403}
    seen = look(proxmox)
    assert outcome_of(seen, {"cpu": 1}) == "placed pve-1"
    assert "whether the cluster has quorum; give the role PVEAuditor on /" in seen.errors


@pytest.mark.parametrize("path", ["cluster/status", "cluster/ha/status/manager_status"])
def test_no_host_is_current_if_its_health_cannot_be_read(proxmox, path):
    proxmox.resources, proxmox.refused = [a_host("pve-1")], {path: 500}
    assert not look(proxmox).report["current"]


def test_containers_with_no_limit_on_cores_count_with_what_they_use(proxmox):
    proxmox.resources = [
        a_host("pve-1", maxcpu=32),
        a_container(101, "busy", maxcpu=32, cpu=0.01),
        a_container(102, "off", maxcpu=32, status="stopped"),
        a_container(103, "small", maxcpu=2),
    ]
    proxmox.containers = {("pve-1", 101): {"memory": 1024}, ("pve-1", 102): {"cpulimit": "0"}}
    proxmox.configs = {103: {"cores": 2}}
    seen = look(proxmox)
    assert (seen.report["requested"], seen.errors) == ({"cpu": "2320m", "memory": "3Gi"}, "")
    assert outcome_of(seen, {"cpu": 2}) == "placed pve-1"


@pytest.mark.parametrize("config", [{"cores": 16}, {"cpulimit": "16"}, None])
def test_a_container_that_has_all_the_cpus_or_cannot_be_read_counts_in_full(proxmox, config):
    proxmox.resources = [a_host("pve-1"), a_container(101, "large", maxcpu=16)]
    proxmox.containers = {("pve-1", 101): config} if config else {}
    seen = look(proxmox)
    assert seen.report["requested"]["cpu"] == "16"
    assert ("guest 101 could not be read" in seen.errors) == (config is None)


async def test_a_containers_limit_is_read_now_and_then_and_outlasts_a_failed_call(
    proxmox, agent, monkeypatch
):
    async def cpus():
        return (await agent.collect())["pve-1"].requested["cpu"]

    proxmox.resources = [a_host("PVE-1"), a_container(101, "a", node="PVE-1", maxcpu=16, cpu=0.25)]
    proxmox.containers = {("PVE-1", 101): {}}
    assert [await cpus(), await cpus()] == ["4", "4"]
    assert proxmox.calls.count("nodes/PVE-1/lxc/101/config") == 1
    monkeypatch.setattr(config_cache, "READ_AGAIN_AFTER_S", 0)
    proxmox.containers = {}
    assert await cpus() == "4"
    proxmox.containers = {("PVE-1", 101): {"cores": 16}}
    assert await cpus() == "16"


def test_new_guests_are_waited_for_but_not_those_that_come_meanwhile(proxmox):
    host, unknown = a_host("pve-1"), [an_unknown_guest(vmid) for vmid in (100, 101, 102)]
    proxmox.resources = [host, *unknown]
    template = a_guest(101, "debian", template=1)
    proxmox.later_resources = [
        [host, *unknown],
        [host, a_guest(100, "web"), template, an_unknown_guest(103)],  # 102 was destroyed.
    ]
    report = look(proxmox).report
    assert (report["current"], report["ready"], report["requested"]["cpu"]) == (True, ["web"], "2")
    assert proxmox.calls.count("cluster/resources") == 3


def test_a_guest_that_has_a_status_but_no_size_yet_is_waited_for_too(proxmox):
    proxmox.resources = [a_host("pve-1"), an_unknown_guest(100) | {"status": "stopped"}]
    proxmox.later_resources = [[a_host("pve-1"), a_guest(100, "web")]]
    assert look(proxmox).report["ready"] == ["web"]


async def test_a_guest_that_stays_unknown_holds_up_only_one_round(proxmox, agent, monkeypatch):
    proxmox.resources = [a_host("pve-1"), an_unknown_guest(100)]
    monkeypatch.setattr(collector, "NEW_GUEST_WAIT_S", 0.05)
    await agent.collect()
    proxmox.calls.clear()
    assert not (await agent.collect())["pve-1"].current
    assert proxmox.calls.count("cluster/resources") == 1


async def test_a_placement_names_the_host_in_its_own_letter_case(
    proxmox, agent, billet_url, pool_name
):
    proxmox.resources = [a_host("PVE-1")]
    async with billet.connect(billet_url, pool=pool_name) as client:
        await agent.report(client)
        placed = await client.place("web", {"cpu": 1})
    assert (placed.target, placed.shard) == ("pve-1", "PVE-1")


@pytest.mark.parametrize("status", ["online", "offline"])
def test_a_guest_of_unknown_size_leaves_only_its_own_host_not_current(proxmox, status, monkeypatch):
    monkeypatch.setattr(collector, "NEW_GUEST_WAIT_S", 0.05)
    proxmox.resources = [a_host("pve-1", status=status), an_unknown_guest(100), a_host("pve-2")]
    seen = look(proxmox)
    first = seen.reports["pve-1"]
    assert (first["current"], first["healthy"], first["capacity"]) == (
        False,
        status == "online",
        {},
    )
    assert seen.reports["pve-2"]["current"]
    assert ("no size for guest 100" if status == "online" else "is offline") in seen.errors


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"/vms": {"Sys.Audit": 1}}, "all of /vms"),
        ({"/vms": {"VM.Audit": 0}}, "all of /vms"),
        ({"/vms": None}, "all of /vms"),
        ({"/vms": None, "/": None, "/vms/100": {"VM.Audit": 1}}, "all of /vms"),
        ({"/vms/101": {"VM.Console": 1}}, "'/vms/101'"),
    ],
    ids=["another role", "not handed down", "NoAccess", "some guests only", "one overridden"],
)
def test_a_token_that_cannot_audit_every_guest_is_found_out(proxmox, change, path):
    proxmox.resources = [a_host("pve-1")]
    proxmox.permissions = {k: v for k, v in (proxmox.permissions | change).items() if v}
    seen = look(proxmox)
    assert (seen.code, seen.report["current"]) == (1, False)
    assert f"lacks VM.Audit on {path}" in seen.errors


def test_a_right_on_one_guest_need_not_be_handed_down(proxmox):
    proxmox.resources = [a_host("pve-1")]
    proxmox.permissions["/vms/100"] = {"VM.Audit": 0}
    assert look(proxmox).report["current"]


@pytest.mark.parametrize(("status", "cause"), [("online", "Sys.Audit"), ("unknown", "pvestatd")])
def test_a_host_that_shows_no_size_is_not_current(proxmox, status, cause):
    proxmox.resources = [{"id": "node/pve-1", "type": "node", "node": "pve-1", "status": status}]
    seen = look(proxmox)
    assert not seen.report["current"]
    assert cause in seen.errors


def test_a_guest_is_known_by_vmid_or_by_tag_and_counts_even_with_no_tag(proxmox):
    proxmox.resources = [
        a_host("pve-1"),
        a_guest(100, "a", tags="prod;billet-web"),
        a_guest(101, "fresh-clone"),
        a_guest(102, "c", tags="billet-one;billet-two"),
    ]
    assert look(proxmox, "--identify-by", "vmid").report["ready"] == ["100", "101", "102"]
    seen = look(proxmox, "--identify-by", "tag")
    assert (seen.report["ready"], seen.report["requested"]["cpu"]) == (["web"], "6")
    assert "guest 102 has several tags" in seen.errors


def test_guests_that_share_a_name_all_count_and_are_listed_once(proxmox):
    proxmox.resources = [a_host("pve-1"), a_guest(100, "web"), a_guest(101, "Web")]
    seen = look(proxmox)
    assert (seen.report["ready"], seen.report["requested"]["cpu"]) == (["web"], "4")
    assert "guests 100, 101 share the ID 'web'" in seen.errors


def test_tls_is_verified_and_a_private_ca_can_be_trusted(proxmox, tmp_path):
    proxmox.resources = [a_host("pve-1")]
    authority, ca_file = trustme.CA(), tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(ca_file)
    with json_server(proxmox.respond, certificate=authority.issue_cert("127.0.0.1")) as url:
        untrusted = look(proxmox, url=url)
        assert (untrusted.code, untrusted.reports) == (1, {})
        assert "--ca-file" in untrusted.errors
        assert look(proxmox, "--ca-file", ca_file, url=url).report["current"]
    with json_server(proxmox.respond, certificate=authority.issue_cert("other.test")) as url:
        assert look(proxmox, "--ca-file", ca_file, url=url).reports == {}


@pytest.mark.parametrize("tail", ["/", "/api2/json", "/api2/json/", "/#v1:0:18:4"])
def test_the_url_may_be_pasted_from_a_browser_or_from_terraform(proxmox, tail):
    proxmox.resources = [a_host("pve-1")]
    assert look(proxmox, url=proxmox.url + tail).report["current"]


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ((401, b""), "does not accept the token"),
        ((500, {"data": None}), "got 500"),
        ((200, b"<html>"), "no Proxmox reply"),
        ((200, {"data": None}), "no Proxmox reply"),
        ((200, {"data": []}), "lists no host"),
    ],
)
def test_a_bad_reply_gives_its_cause_and_no_report(proxmox, failure, cause):
    proxmox.failure = failure
    seen = look(proxmox)
    assert (seen.code, seen.reports) == (1, {})
    assert cause in seen.errors
    assert "secret" not in seen.errors


def test_a_call_that_hangs_or_finds_no_server_ends(proxmox):
    proxmox.thawed.clear()
    assert "took over 0.1 s" in look(proxmox, "--timeout", "100ms").errors
    assert "check --url" in look(proxmox, url=f"http://127.0.0.1:{free_port()}").errors


@pytest.mark.parametrize("token", ["", "only-the-secret", "id=a secret", "id=secret\nX: y"])
def test_a_malformed_token_is_refused_without_being_shown(proxmox, token):
    proxmox.env = {"BILLET_PROXMOX_TOKEN": token}
    seen = look(proxmox)
    assert seen.code == 2
    assert "BILLET_PROXMOX_TOKEN must hold" in seen.errors
    assert not token or token not in seen.errors


def test_the_token_may_come_from_a_file_saved_on_windows(proxmox, tmp_path):
    proxmox.resources = [a_host("pve-1")]
    (tmp_path / "token").write_text(f"\ufeff{proxmox.env['BILLET_PROXMOX_TOKEN']}\r\n")
    proxmox.env = {"BILLET_PROXMOX_TOKEN_FILE": str(tmp_path / "token")}
    assert look(proxmox).report["current"]


def test_a_missing_extra_is_one_line_with_the_command_to_install_it(proxmox, monkeypatch):
    monkeypatch.setitem(sys.modules, "httpx", None)
    monkeypatch.delitem(sys.modules, "billet_services.agents.proxmox.api", raising=False)
    assert look(proxmox).errors == (
        "error: this agent needs httpx; install it with: pip install 'billet[proxmox]'\n"
    )
