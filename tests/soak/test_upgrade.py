import pytest

from tests.soak.run import verdict
from tests.soak.upgrade import upgrade
from tests.support.old_commit import NoHistory


@pytest.mark.timeout(400)
async def test_the_old_client_works_through_a_rolling_upgrade(tmp_path):
    try:
        violations = await upgrade(tmp_path, "rolling", for_s=0, replicas=1)
    except NoHistory as error:
        pytest.skip(str(error))  # Also in CI, whose checkout may be shallow.
    assert not violations, verdict(violations)
