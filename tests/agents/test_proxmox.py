"""`billet agent proxmox`, against a server that replies as Proxmox's API documents."""

import json
import sys

import pytest
import trustme

from billet_scheduling.messages import read_message
from tests.support.agents import dry_run
from tests.support.http import json_server
from tests.support.proxmox import GIB, a_guest, a_host
from tests.support.servers import free_port


def look(proxmox, *arguments, url=None):
    return dry_run("proxmox", "--url", url or proxmox.url, *arguments, env=proxmox.env)


def test_each_host_is_a_target_and_every_guest_but_a_template_counts(proxmox):
    proxmox.resources = [
        a_host("PVE-1", cpu=0.25, mem=10 * GIB),
        a_host("pve-2"),
        a_guest(100, "web", node="PVE-1"),
        a_guest(101, "spare", node="PVE-1", status="stopped"),
        a_guest(102, "dns", node="PVE-1", type="lxc", maxcpu=0.1, maxmem=GIB // 2),
        a_guest(900, "debian", node="PVE-1", status="stopped", template=1),
        {"id": "storage/pve-2/local", "type": "storage", "node": "pve-2", "status": "available"},
        {"id": "/pool/prod", "type": "pool", "maxmem": 99 * GIB, "maxcpu": 99},
    ]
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


def test_an_offline_host_that_shows_its_memory_is_unhealthy_and_the_others_go_on(proxmox):
    proxmox.resources = [a_host("pve-1", status="offline"), a_guest(100, "web"), a_host("pve-2")]
    seen = look(proxmox)
    assert {t: (r["healthy"], r["current"]) for t, r in seen.reports.items()} == {
        "pve-1": (False, True),
        "pve-2": (True, True),
    }
    assert seen.code == 0


@pytest.mark.parametrize("status", ["online", "offline"])
def test_a_guest_of_unknown_size_leaves_only_its_own_host_not_current(proxmox, status):
    unknown = {"id": "qemu/100", "type": "qemu", "vmid": 100, "node": "pve-1", "status": "unknown"}
    proxmox.resources = [a_host("pve-1", status=status), unknown, a_host("pve-2")]
    seen = look(proxmox)
    first = seen.reports["pve-1"]
    assert (first["current"], first["healthy"], first["capacity"]) == (
        False,
        status == "online",
        {},
    )
    assert seen.reports["pve-2"]["current"]
    assert "no size for guest 100" in seen.errors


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
    monkeypatch.delitem(sys.modules, "billet_services.agents.proxmox.collector", raising=False)
    assert look(proxmox).errors == (
        "error: this agent needs httpx; install it with: pip install 'billet[proxmox]'\n"
    )
