"""Real servers for every test. Session fixtures start on first use, once per pytest worker."""

import asyncio
import os
import signal
import uuid
from threading import current_thread, main_thread

import pytest

from tests.support.scenario import load_scenarios, play_all
from tests.support.servers import Deployment, NatsServer, Postgres, create_database
from tests.support.wire import new_pool

# The developer's own settings must not point a test at some other Billet, or its collector.
KEPT_SETTINGS = {"BILLET_CACHE_DIR", "BILLET_POSTGRES_BIN", "BILLET_NATS_SERVER_BIN"}
for _name in list(os.environ):
    if _name.startswith(("BILLET_", "OTEL_")) and _name not in KEPT_SETTINGS:
        del os.environ[_name]

# A shell's background job ignores Ctrl-C, and so would every program that a test interrupts.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN and current_thread() is main_thread():
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """A shared Postgres. Leave it running: a test that breaks a server takes its own."""
    server = Postgres(tmp_path_factory.mktemp("postgres"), settings={"max_connections": "300"})
    try:
        server.start()
        yield server
    finally:
        server.close()


@pytest.fixture
def database_url(postgres):
    """A new, empty database."""
    return create_database(postgres)


@pytest.fixture
def start_nats(tmp_path_factory):
    """Starts a new nats-server for this test: `start_nats(config=PATH).url`."""
    servers = []

    def start(config=None, port=0):
        servers.append(NatsServer(tmp_path_factory.mktemp("nats"), port=port, config=config))
        servers[-1].start()
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def nats_url(start_nats):
    """A new nats-server with JetStream, and no streams."""
    return start_nats().url


@pytest.fixture
def deployment(tmp_path_factory, database_url, nats_url):
    """A Billet of this test's own, not yet started: `deployment.start(replicas=2)`."""
    folder = tmp_path_factory.mktemp("billet")
    with Deployment(folder, database_url=database_url, nats_url=nats_url) as own:
        yield own


@pytest.fixture(scope="session")
def shared_billet(tmp_path_factory, postgres):
    """A running Billet that tests share, each in a pool of its own."""
    folder = tmp_path_factory.mktemp("billet")
    with Deployment(folder, database_url=create_database(postgres)) as shared:
        yield shared.start()


@pytest.fixture(scope="session")
def billet_url(shared_billet):
    return shared_billet.nats_url


@pytest.fixture
def pool_name():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
async def wire_pool(billet_url):
    """A new pool of the shared Billet, seen through the bare wire contract."""
    async with new_pool(billet_url) as pool:
        yield pool


@pytest.fixture(scope="session")
def scenario_outcomes(request, billet_url):
    """The `Outcome` of each scenario by name: of all, unless only some were asked for."""
    scenarios = load_scenarios()
    users = [item for item in request.session.items if "scenario_outcomes" in item.fixturenames]
    if all("scenario_name" in item.fixturenames for item in users):
        names = [item.callspec.params["scenario_name"] for item in users]
        scenarios = {name: scenarios[name] for name in names}
    return asyncio.run(play_all(billet_url, scenarios))


@pytest.fixture(scope="session")
def scenario_events(scenario_outcomes):
    """Every event that the scenarios produced, as decoded JSON."""
    return [event for outcome in scenario_outcomes.values() for event in outcome.events]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `--dist loadgroup`, one worker plays the scenarios for all who need them."""
    for item in items:
        if "scenario_outcomes" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("scenarios"))
            item.add_marker(pytest.mark.timeout(600))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show the logs of a failed test's Billet."""
    report = yield
    if report.failed:
        for value in (getattr(item, "funcargs", None) or {}).values():
            if isinstance(value, Deployment):
                report.sections.append((f"logs in {value.folder}", value.logs(lines=15)))
    return report
