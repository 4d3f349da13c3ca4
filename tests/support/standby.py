"""A second Postgres as the synchronous standby of a first."""

import shutil
import subprocess

from billet_services.embedded.child import START_TIMEOUT_S, wait_for
from tests.support.servers import psql

WITH_STANDBY = {
    "synchronous_standby_names": "*",
    "wal_keep_size": "96MB",
    "wal_retrieve_retry_interval": "200ms",
}
"""Settings for both servers. The primary then confirms no commit that the standby lacks."""


def start_as_standby(standby, primary):
    """Replace its data by a copy of the primary's, and return once the primary waits for it."""
    standby.stop_leftover()
    shutil.rmtree(standby.data, ignore_errors=True)
    options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
    copy = [primary.bin_dir / "pg_basebackup", "-d", primary.url, "-D", standby.data, *options]
    subprocess.run(copy, check=True, timeout=START_TIMEOUT_S)
    standby.start()
    wait_for_standby(primary)


def wait_for_standby(primary):
    state = "SELECT sync_state FROM pg_stat_replication WHERE state = 'streaming'"
    assert wait_for(lambda: psql(primary, state) == "sync", START_TIMEOUT_S), primary.log()


def promote(standby):
    assert psql(standby, "SELECT pg_promote()") == "t", standby.log()
