import pytest

from tests.support.api import ApiServer


@pytest.fixture(scope="session")
def api(tmp_path_factory, billet_url):
    with ApiServer(tmp_path_factory.mktemp("api"), billet_url) as running:
        yield running
        assert '"level": "error"' not in running.log()


@pytest.fixture
async def http(api, pool_name):
    async with api.client(pool_name) as client:
        yield client


def pytest_itemcollected(item):
    """They share their servers, which each further worker would have to start again."""
    item.add_marker(pytest.mark.xdist_group("api"))
