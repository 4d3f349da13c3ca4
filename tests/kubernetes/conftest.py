"""A real control plane. It is slow to start, so all tests share it."""

from pathlib import Path

import pytest

from tests.kubernetes.clusters import install_agent, reset
from tests.kubernetes.dispatching import Dispatching
from tests.kubernetes.job_clusters import job_clusters
from tests.support.kubernetes import ControlPlane


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    """With a scheduler, and the agent's shipped roles. `.agent` is the agent's kubeconfig."""
    with ControlPlane(tmp_path_factory.mktemp("kubernetes")) as plane:
        plane.start()
        plane.agent = install_agent(plane, "probes")
        yield plane


@pytest.fixture
def cluster(control_plane):
    """The control plane, with no node, pod or Job."""
    yield control_plane
    reset(control_plane)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `--dist loadgroup`, the tests that share control planes share a worker."""
    for item in items:
        if Path(__file__).parent in item.path.parents:
            is_across = "three_clusters" in item.fixturenames or "[across]" in item.name
            item.add_marker(pytest.mark.xdist_group("members" if is_across else "kubernetes"))
            item.add_marker(pytest.mark.timeout(900))  # The first one may download the servers.


@pytest.fixture(scope="session")
def three_clusters(tmp_path_factory):
    """A hub and two members."""
    with job_clusters(tmp_path_factory.mktemp("jobs"), "hub", "east", "west") as (hub, east, west):
        hub.install("hub")
        east.install("member")
        west.install("member")
        yield hub, east, west


@pytest.fixture(scope="session")
def one_cluster(tmp_path_factory):
    with job_clusters(tmp_path_factory.mktemp("jobs"), "only") as [only]:
        only.install("one-cluster")
        yield only


@pytest.fixture
def across(three_clusters, billet_url, pool_name, tmp_path):
    hub, east, west = three_clusters
    with Dispatching(billet_url, pool_name, tmp_path, hub, east=east, west=west) as fleet:
        yield fleet


@pytest.fixture
def in_place(one_cluster, billet_url, pool_name, tmp_path):
    with Dispatching(billet_url, pool_name, tmp_path, one_cluster) as fleet:
        yield fleet


@pytest.fixture(params=["across", "in_place"])
def either(request):
    return request.getfixturevalue(request.param)
