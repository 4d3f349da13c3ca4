import json

import pytest
from click.testing import CliRunner

from billet_services.cli import main
from tests.support.kubernetes import a_kubeconfig


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--member", "east"], "is not NAME=VALUE"),
        (["--member", "east="], "has no context"),
        (["--member", "east=test", "--member", "East=test"], "given twice"),
        (["--member", "ea st=test"], "ea st"),
        (["--member", "east=typo"], "no context 'typo'; pass --member with one of ['test']"),
        (["--hub", "typo"], "pass --hub with one of"),
        (["--member", "east=test", "--lost-member", "east"], "keep one"),
        (["--lost-member", "east"], "needs another --member"),
        (["--member", "east=test", "--target", "east"], "is for one cluster"),
        (["--timeout", "0"], "more than 0"),
    ],
)
def test_a_slip_in_the_flags_is_named_before_anything_is_called(tmp_path, flags, said):
    (tmp_path / "config").write_text(json.dumps(a_kubeconfig("https://127.0.0.1:1")))
    result = CliRunner().invoke(main, ["dispatcher", f"--kubeconfig={tmp_path / 'config'}", *flags])
    assert result.exit_code == 2
    assert said in result.stderr
