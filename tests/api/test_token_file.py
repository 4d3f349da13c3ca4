import pytest

from billet import BilletError
from billet_services.api.tokens import read_grants


def test_a_field_that_is_given_twice_is_refused(tmp_path):
    path = tmp_path / "tokens.yaml"
    fields = ["name: ci", "role: viewer", "role: operator", "pools: [a]", f"sha256: {'a' * 64}"]
    path.write_text("tokens:\n- " + "\n  ".join(fields))
    with pytest.raises(BilletError, match="line 4 repeats 'role'"):
        read_grants(path)


def test_a_misspelt_role_is_answered_with_the_roles(tmp_path):
    (path := tmp_path / "tokens.yaml").write_text("tokens: [{name: ci, role: admin}]")
    with pytest.raises(BilletError, match="use one of viewer, requester"):
        read_grants(path)
