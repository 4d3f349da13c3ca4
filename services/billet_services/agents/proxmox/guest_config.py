"""What a guest's configuration says of its disks and its host's hardware. Pure."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

_VM_DRIVE = re.compile(r"(ide|sata|scsi|virtio|efidisk|tpmstate|unused)\d+")
_CONTAINER_VOLUME = re.compile(r"rootfs|(mp|unused)\d+")
_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,20})?)([KMGT]?)")
_CLOUD_INIT = re.compile(r"[:/](vm-\d+-)?cloudinit(\.\w+)?$")
_LINKED_CLONE = re.compile(r"[:/]base(vol)?-\d+-[^/]*/")
_SMALL_DRIVE_BYTES = 4 * 1024**2
"""Cloud-init, EFI and TPM drives have at most this size, which is not always written down."""

_DEVICE = re.compile(r"(hostpci|usb|serial|parallel|dev)\d+|hostpci|hostusb|ivshmem")
_NOT_OF_THE_HOST = re.compile(r"socket|(host=)?spice(,.*)?", re.IGNORECASE)
_NO_LIVE_MIGRATION = re.compile(r"virtiofs\d+|amd-sev|intel-tdx")


@dataclass(frozen=True)
class Volume:
    key: str
    """Its name in the configuration, such as `scsi0`."""
    store: str
    size: int
    """In bytes, or 0 if the configuration does not say."""
    is_iso: bool
    is_linked_clone: bool
    is_qcow2: bool


@dataclass(frozen=True)
class GuestConfig:
    volumes: tuple[Volume, ...]
    devices: tuple[str, ...]
    """The keys that give it a device, or a path, of its host."""
    offline_only: tuple[str, ...]
    """The keys that rule out a live migration."""
    has_snapshots: bool
    has_cpu_limit: bool


def read_config(kind: str, config: Mapping[str, object]) -> GuestConfig:
    """`kind` is `qemu` or `lxc`."""
    volumes, devices = [], []
    is_volume = (_VM_DRIVE if kind == "qemu" else _CONTAINER_VOLUME).fullmatch
    for key, value in sorted(config.items()):
        if _DEVICE.fullmatch(key) and not _NOT_OF_THE_HOST.fullmatch(str(value)):
            devices.append(key)
        elif is_volume(key):
            source, options = _source_and_options(str(value))
            if source == "cdrom" or source.startswith("/"):
                if options.get("shared") not in ("1", "on", "yes", "true"):
                    devices.append(key)
            elif ":" in source:
                volumes.append(_volume(key, source, options))
    limits = (str(config.get(key, 0)) for key in ("cores", "cpulimit"))
    return GuestConfig(
        volumes=tuple(volumes),
        devices=tuple(devices),
        offline_only=tuple(sorted(filter(_NO_LIVE_MIGRATION.fullmatch, config))),
        has_snapshots="parent" in config,
        has_cpu_limit=kind == "qemu" or any(limit.strip("0.") for limit in limits),
    )


def _source_and_options(text: str) -> tuple[str, dict[str, str]]:
    """Read `local-lvm:vm-100-disk-0,size=32G`. The source may have a key, and be anywhere."""
    parts = [part.partition("=") for part in text.split(",")]
    options = {key: value for key, equals, value in parts if equals}
    bare = next((key for key, equals, _ in parts if not equals), "")
    return options.get("file") or options.get("volume") or bare, options


def _volume(key: str, source: str, options: Mapping[str, str]) -> Volume:
    is_cloud_init = bool(_CLOUD_INIT.search(source))
    is_small = is_cloud_init or key.startswith(("efidisk", "tpmstate"))
    return Volume(
        key=key,
        store=source.partition(":")[0],
        size=_bytes(options.get("size", "")) or (_SMALL_DRIVE_BYTES if is_small else 0),
        is_iso=options.get("media") == "cdrom" and not is_cloud_init,
        is_linked_clone=bool(_LINKED_CLONE.search(source)),
        is_qcow2=source.endswith(".qcow2"),
    )


def _bytes(size: str) -> int:
    if not (found := _SIZE.fullmatch(size)):
        return 0
    unit = 1 << 10 * ("", "K", "M", "G", "T").index(found[2])
    return math.ceil(Fraction(found[1]) * unit)
