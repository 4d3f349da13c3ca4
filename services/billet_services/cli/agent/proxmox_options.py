"""The options on which the Proxmox agent and the Proxmox migrator must agree."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from billet.connection import setting
from billet_services.agents.proxmox.identity import Identity
from billet_services.agents.proxmox.tags import RESTART
from billet_services.cli.errors import BadInput, as_bad_input
from billet_services.cli.options import EXISTING_FILE, Callback

if TYPE_CHECKING:
    from billet_services.agents.proxmox.api import Api


@dataclass(frozen=True)
class ProxmoxCluster:
    urls: tuple[str, ...]
    ca_file: Path | None
    identity: Identity
    restart_containers: bool

    def api(self, timeout_s: float) -> "Api":
        """Call it within `needs_extra`: the import needs the extra `proxmox`."""
        from billet_services.agents.proxmox.api import Api

        with as_bad_input():
            token = setting("BILLET_PROXMOX_TOKEN") or ""
            return Api(self.urls, token, ca_file=self.ca_file, timeout_s=timeout_s)


def proxmox_options(function: Callback) -> Callback:
    """Add the options, and pass them as one `cluster`."""

    @click.option(
        "--url",
        required=True,
        multiple=True,
        metavar="URL",
        help="Any host, such as https://pve.example.com:8006. Repeat it, in case one is down.",
    )
    @click.option(
        "--ca-file",
        type=EXISTING_FILE,
        help="Trust this CA, such as a copy of pve-root-ca.pem.",
    )
    @click.option(
        "--identify-by",
        type=click.Choice(["name", "vmid", "tag"]),
        default="name",
        show_default=True,
        help="Where a guest carries its workload's ID.",
    )
    @click.option(
        "--tag-prefix",
        metavar="TEXT",
        help="With `--identify-by tag`, the ID is what follows this in a tag. Default: billet-.",
    )
    @click.option(
        "--restart-containers",
        is_flag=True,
        help=f"Any container may be restarted to move it, not only those tagged {RESTART}.",
    )
    @functools.wraps(function)
    def with_cluster(
        url: tuple[str, ...],
        ca_file: Path | None,
        identify_by: Literal["name", "vmid", "tag"],
        tag_prefix: str | None,
        restart_containers: bool,
        **others: Any,
    ) -> Any:
        if tag_prefix is not None and identify_by != "tag":
            raise BadInput("--tag-prefix needs `--identify-by tag`")
        identity = Identity(identify_by) if tag_prefix is None else Identity("tag", tag_prefix)
        cluster = ProxmoxCluster(url, ca_file, identity, restart_containers)
        return function(cluster=cluster, **others)

    return with_cluster
