"""`billet demo` on a throwaway Billet."""

import re

from tests.support.servers import free_port, run_billet


def test_the_demo_tells_its_story_and_leaves_nothing_behind(tmp_path):
    # Settings for the user's real Billet must not draw the demo there.
    elsewhere = {"BILLET_NATS_URL": f"nats://127.0.0.1:{free_port()}", "BILLET_NATS_USER": "me"}
    done = run_billet("demo", env=elsewhere | {"TMPDIR": str(tmp_path)}, timeout=170)
    assert done.returncode == 0, done.stderr

    story = [
        r"mc-1 +12 NICs now, 16 at most",
        r"hcp-1 +placed on mc-\d\n",
        r"hcp-6 +placed on mc-\d +\(which must scale up\)",
        r"hcp-large +waits +\(.*needs 6 nic",
        r"hcp-large +estimated start: in (2h|1h59m) ",
        r"hcp-\d +drifted to mc-\d +\(from (?P<freed>mc-\d)\)",
        r"hcp-large +placed on (?P=freed)",
        r"mc-1 +runs hcp-",
        r"The fleet",
        *("mc-1", "mc-2", "mc-3"),
    ]
    assert re.search(".*".join(story), done.stdout, re.DOTALL), done.stdout
    assert list(tmp_path.iterdir()) == []
