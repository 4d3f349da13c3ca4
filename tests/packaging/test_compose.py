"""compose.yaml, as far as it can be tested with no container engine."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from billet_services.embedded.ports import http_get
from tests.support.servers import BILLET, SERVICES, free_port, run_billet
from tests.support.tools import conda_tool, prometheus_tool
from tests.support.up import eventually

ROOT = Path(__file__).parents[2]
IMAGE = "billet:local"


@pytest.fixture(scope="module")
def services():
    """The services, as Compose itself reads them."""
    compose = conda_tool("docker-compose", "docker-compose")
    command = [compose, "--profile", "demo", "config", "--format", "json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def mounts(service, kind):
    return {m["target"]: m["source"] for m in service.get("volumes", []) if m["type"] == kind}


def test_every_port_is_on_loopback(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {(port["host_ip"], port["published"]) for port in ports} == {
        ("127.0.0.1", number) for number in ("3000", "4222", "8000", "8080")
    }


def test_each_server_keeps_its_data_in_a_named_volume(services):
    for name in ("postgres", "nats", "grafana"):
        assert list(mounts(services[name], "volume").values()) == [name]


def test_every_mounted_file_exists(services):
    sources = [path for service in services.values() for path in mounts(service, "bind").values()]
    assert sources
    assert [path for path in sources if not Path(path).exists()] == []


def test_grafana_looks_for_dashboards_where_they_are_mounted(services):
    provisioning = yaml.safe_load((ROOT / "deploy/grafana/provisioning.yaml").read_text())
    [provider] = provisioning["providers"]
    source = mounts(services["grafana"], "bind")[provider["options"]["path"]]
    assert list(Path(source).glob("*.json"))


def test_prometheus_finds_the_alerts_where_they_are_mounted(services, tmp_path):
    for target, source in mounts(services["grafana"], "bind").items():
        if Path(target).parent == Path("/otel-lgtm"):
            (tmp_path / Path(target).name).symlink_to(source)
    command = [prometheus_tool("promtool"), "check", "config", tmp_path / "prometheus.yaml"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 rule files found" in done.stdout


def test_whatever_uses_the_image_waits_for_the_service_that_builds_it(services):
    def awaited(name):
        direct = set(services[name].get("depends_on", {}))
        return direct.union(*map(awaited, direct))

    assert services["migrate"]["image"] == IMAGE
    assert "build" in services["migrate"]
    for name in (*SERVICES, "api", "console", "demo"):
        assert services[name]["image"] == IMAGE
        assert "migrate" in awaited(name)


def test_running_the_demo_neither_builds_nor_pulls_an_image_that_is_there(services):
    # With a new image, Compose would replace the running containers that the demo depends on.
    policies = {each.get("pull_policy") for each in services.values() if each["image"] == IMAGE}
    assert policies == {"never"}


def test_the_image_runs_billet_as_an_unprivileged_user_with_locked_dependencies():
    dockerfile = (ROOT / "Dockerfile").read_text()
    last_stage = dockerfile.rpartition("\nFROM ")[2].splitlines()
    assert {"USER 10001", 'ENTRYPOINT ["billet"]'} <= set(last_stage)
    assert "--require-hashes -r /source/requirements/image.txt" in dockerfile


class Container:
    """A service's own command, environment and health check, with local addresses put in."""

    def __init__(self, service, addresses):
        own = {"0.0.0.0": "127.0.0.1"} | {
            port: str(free_port()) for port in ("8000", "8080", "8081")
        }
        self.api_address = f"127.0.0.1:{own['8000']}"

        def local(text):
            if text in addresses:
                return addresses[text]
            return ":".join(own.get(part, part) for part in text.split(":"))

        self.command = [*BILLET, *map(local, service["command"])]
        self.env = {name: local(value) for name, value in service["environment"].items()}
        self.check = [local(word) for word in service.get("healthcheck", {}).get("test", [])]

    def is_healthy(self):
        assert self.check[:2] == ["CMD", "python"]
        done = subprocess.run([sys.executable, *self.check[2:]], env=self.env, capture_output=True)
        return done.returncode == 0

    def run(self):
        done = subprocess.run(self.command, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    @contextlib.contextmanager
    def running(self):
        with subprocess.Popen(self.command, env=self.env) as process:
            try:
                yield process
            finally:
                process.kill()


@pytest.mark.timeout(300)
def test_a_rehearsal_on_local_servers_gets_healthy_tells_the_story_and_stops_cleanly(
    services, database_url, nats_url
):
    postgres = services["postgres"]["environment"]
    addresses = {
        "postgresql://{POSTGRES_USER}:{POSTGRES_PASSWORD}@postgres:5432/{POSTGRES_DB}".format_map(
            postgres
        ): database_url,
        "nats://nats:4222": nats_url,
        # Grafana is the slowest to start, so the services must do without their collector.
        "http://grafana:4318": f"http://127.0.0.1:{free_port()}",
    }
    containers = {
        name: Container(service, addresses)
        for name, service in services.items()
        if service["image"] == IMAGE
    }
    migrate, demo = containers.pop("migrate"), containers.pop("demo")
    assert set(containers) == {*SERVICES, "api", "console"}
    assert not containers["placement"].is_healthy()

    migrate.run()
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(each.running()) for each in containers.values()]
        for container in containers.values():
            eventually(container.is_healthy, 120)
        pool = demo.run().split()[-1]
        shown = run_billet("show", "hcp-large", "--pool", pool, "--nats", nats_url)
        assert "placed" in shown.stdout
        path = f"/v1/pools/{pool}/workloads/hcp-large"
        assert json.loads(http_get(containers["api"].api_address, path))["workload"] == "hcp-large"
        assert [process.poll() for process in processes] == [None] * len(processes)

        for process in processes:
            process.terminate()
        assert [process.wait(timeout=60) for process in processes] == [0] * len(processes)
