"""The flags with which `billet report` states a simple report without a file."""

import click

from billet import limits
from billet.errors import Rejected, invalid, quoted
from billet.quantities import format_quantity, parse_quantity
from billet_services.cli.errors import as_bad_input
from billet_services.cli.files.documents import Document
from billet_services.cli.files.messages import Entry, entry_of
from billet_services.cli.options import option_group, pairs_option

_Shares = dict[str, dict[str, str]]


report_options = option_group(
    pairs_option("--capacity", metavar="NAME=QUANTITY", meaning="What it has. Repeatable."),
    pairs_option("--requested", metavar="NAME=QUANTITY", meaning="What its guests have taken."),
    pairs_option(
        "--devices",
        "device_counts",
        metavar="RESOURCE=COUNT",
        meaning="Idle devices, named 0, 1 and so on: gpu=8.",
    ),
    click.option(
        "--device",
        "named_devices",
        nargs=3,
        metavar="RESOURCE NAME SHARE",
        multiple=True,
        help="One device, and the share of it in use: gpu 0 0.4.",
    ),
    pairs_option("--label", "labels", metavar="LABEL=VALUE", meaning="A label of the target."),
    click.option("--ready", metavar="ID", multiple=True, help="A workload that runs there."),
    click.option("--finished", metavar="ID", multiple=True, help="One that has ended there."),
    click.option("--failed", metavar="ID", multiple=True, help="One that has failed there."),
)


def stated_report(
    target: str,
    pool: str,
    *,
    capacity: dict[str, str],
    requested: dict[str, str],
    device_counts: dict[str, str],
    named_devices: tuple[tuple[str, str, str], ...],
    labels: dict[str, str],
    ready: tuple[str, ...],
    finished: tuple[str, ...],
    failed: tuple[str, ...],
) -> Entry:
    """The devices give their resource's totals, unless those are stated. Raises `BadInput`."""
    with as_bad_input():
        devices = _devices(device_counts, named_devices)
        body = {
            "type": "capacity.reported",
            "target": target,
            "capacity": {name: str(len(shares)) for name, shares in devices.items()} | capacity,
            "requested": _in_use(devices) | requested,
            "devices": devices,
            "labels": labels,
            "ready": list(ready),
            "finished": [*finished, *failed],
            "failed": list(failed),
        }
        return entry_of(Document(body, line=1), "<flags>", pool)


def _devices(counts: dict[str, str], named: tuple[tuple[str, str, str], ...]) -> _Shares:
    devices = {resource: _idle(resource, count) for resource, count in counts.items()}
    seen = set()
    for resource, name, share in named:
        if (resource, name) in seen:
            raise invalid(f"--device: {quoted(name)} is named twice; name each once")
        seen.add((resource, name))
        if resource in counts and name not in devices[resource]:
            raise invalid(
                f"--device: {quoted(name)} is not one of --devices {resource}={counts[resource]}, "
                "which are named from 0; correct it, or name every device with --device"
            )
        devices.setdefault(resource, {})[name] = share
    return devices


def _idle(resource: str, count: str) -> dict[str, str]:
    if count not in map(str, range(1, limits.DEVICES + 1)):
        raise invalid(
            f"--devices: {quoted(count)} is not a count from 1 to {limits.DEVICES}; "
            f"write {resource}=8, or name each device with --device {resource} NAME SHARE"
        )
    return {str(number): "0" for number in range(int(count))}


def _in_use(devices: _Shares) -> dict[str, str]:
    try:
        sums = {name: sum(map(parse_quantity, shares.values())) for name, shares in devices.items()}
    except Rejected as error:
        raise invalid(f"--device: {error}") from None
    return {resource: format_quantity(amount) for resource, amount in sums.items() if amount}
