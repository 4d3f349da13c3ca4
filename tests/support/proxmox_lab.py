"""A stand-in for a Proxmox cluster of 8 unequal hosts and 120 guests, to try Billet on.

python -m tests.support.proxmox_lab serve
python -m tests.support.proxmox_lab --help
"""

import json
import random
import signal
from itertools import count

import click
import httpx

from tests.support.http import json_server
from tests.support.proxmox import GIB
from tests.support.proxmox_cluster import (
    AGENT_TOKEN,
    LOCAL,
    MIGRATOR_TOKEN,
    SHARED,
    Cluster,
    Guest,
    Host,
)

HOSTS = {
    # CPUs, GiB of memory, GiB of local storage, and guests at the start.
    "pve-1": (64, 512, 2000, 35),
    "pve-2": (64, 512, 2000, 23),
    "pve-3": (48, 384, 1000, 19),
    "pve-4": (32, 256, 600, 11),
    "pve-5": (32, 256, 600, 18),
    "pve-6": (32, 256, 300, 9),
    "pve-7": (24, 128, 150, 3),
    "pve-8": (16, 96, 80, 2),
}
ROLES = {
    # Cores, and GiB of memory and of disk.
    "web": (2, 4, 32),
    "app": (4, 8, 64),
    "ci": (4, 16, 100),
    "db": (8, 24, 200),
}


def a_lab(**timing):
    """Most guests are on Ceph. Some have local disks, are under HA, are stopped, or cannot move."""
    chance, vmids = random.Random(1), count(100)
    numbers = {role: count(1) for role in ROLES}
    hosts, guests = [], []
    for host, (cpus, memory_gib, local_gib, how_many) in HOSTS.items():
        hosts.append(Host(host, cpus, memory_gib, local_gib))
        for n in range(how_many):
            role = list(ROLES)[n % len(ROLES)]
            name = f"{role}-{next(numbers[role])}"
            guest = Guest(next(vmids), name, host, *ROLES[role], busy=chance.uniform(0.6, 0.9))
            guest.store = LOCAL if role == "ci" else SHARED
            guest.hastate = "started" if role == "db" else None
            guest.is_running = n != 9
            if n == 4:
                guest.kind, guest.tags = "lxc", "billet.restart"
            guests.append(guest)
    template = Guest(9000, "debian", "pve-1", store=LOCAL, is_running=False, is_template=True)
    lab = Cluster(hosts, [*guests, template], **timing)
    lab.change("ci-1", more_config={"hostpci0": "0000:01:00.0"})
    lab.change("db-1", tags="billet.pinned")
    return lab


def table_of(lab):
    lines = ["HOST   STATE    GUESTS  MEMORY IN USE"]
    for name, host in lab.hosts.items():
        guests = sum(not guest.is_template for guest in lab.guests_on(name))
        share = lab.memory_used(name) / (host.memory_gib * GIB)
        state = "online" if host.is_online else "offline"
        lines.append(f"{name}  {state:7}  {guests:6}  {share:3.0%} of {host.memory_gib}Gi")
    lines.append(f"{len(lab.migrations())} migrations, {len(lab.running())} running")
    return "\n".join([*lines, f"ever overbooked: {', '.join(sorted(lab.overbooked)) or 'nothing'}"])


def steer(lab, order):
    name, fields = order.get("name"), order.get("fields", {})
    if order["do"] == "show":
        return 200, table_of(lab)
    if order["do"] == "power" and name in lab.hosts:
        lab.power(name, **fields)
    elif order["do"] == "set" and name in lab.guests:
        lab.change(name, **fields)
    else:
        return 404, f"there is no {name}; try pve-1 for a host, or web-1 for a guest"
    return 200, f"{name}: done"


@click.group()
@click.option("--port", default=8006, envvar="LAB_PORT", show_default=True, help="On 127.0.0.1.")
@click.pass_context
def main(context, port):
    """A stand-in for a Proxmox cluster. Start it with `serve`, and steer it with the rest."""
    context.obj = port


@main.command()
@click.option("--migration-s", default=2.0, show_default=True, help="How long a migration takes.")
@click.pass_obj
def serve(port, migration_s):
    """Answer as Proxmox does, until interrupted."""
    lab = a_lab(migration_s=migration_s, ha_round_s=migration_s / 2)

    def respond(request):
        with lab.lock:
            if request.path == "/lab":
                return steer(lab, json.loads(request.body))
            return lab.respond(request)

    try:
        with json_server(respond, port=port) as url:
            click.echo(
                f"{url}\nagent's token:    {AGENT_TOKEN}\nmigrator's token: {MIGRATOR_TOKEN}"
            )
            signal.pause()
    except OSError as error:
        raise click.ClickException(f"port {port}: {error.strerror}; give another --port") from None


@main.command()
def show():
    """List the hosts, and say whether anything was ever overbooked."""
    send(do="show")


@main.command(name="set")
@click.argument("guest")
@click.option("--host", type=click.Choice(list(HOSTS)), help="Put it there, with no migration.")
@click.option("--cores", type=click.IntRange(1))
@click.option("--memory-gib", type=click.IntRange(1))
@click.option("--disk-gib", type=click.IntRange(1))
@click.option("--tags", help="Such as 'prod;billet.apart.web'.")
@click.option("--lock", help="Such as backup, or '' for none.")
@click.option("--next-failure", metavar="MESSAGE", help="Have its next migration fail.")
def change(guest, **fields):
    """Change a guest."""
    send(do="set", name=guest, fields={k: v for k, v in fields.items() if v is not None})


@main.command()
@click.argument("host")
@click.argument("state", type=click.Choice(["on", "off"]))
def power(host, state):
    """Switch a host on or off."""
    send(do="power", name=host, fields={"is_on": state == "on"})


def send(**order):
    url = f"http://127.0.0.1:{click.get_current_context().obj}/lab"
    try:
        response = httpx.post(url, json=order, trust_env=False)
    except httpx.TransportError:
        raise click.ClickException(f"nothing answers at {url}; start it with `serve`") from None
    if response.is_error:
        raise click.ClickException(response.json())
    click.echo(response.json())


if __name__ == "__main__":
    main()
