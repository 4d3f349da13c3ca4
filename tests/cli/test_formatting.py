"""The formatter that the CLI and the console share."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from billet.queries import PartCount, Split
from billet_services import formatting


@pytest.mark.parametrize(
    ("value", "resource", "shown"),
    [
        (0, "cpu", "0"),
        (0.001, "cpu", "0.001"),
        (0.25, "cpu", "0.25"),
        (99.99, "cpu", "99.99"),
        (1_250_000, "cpu", "1,250,000"),
        (2_000_000, "cpu", "2,000,000"),
        (100, "memory", "100"),
        (-(2**29), "memory", "-512Mi"),
        (-3 * 2**29, "memory", "-1.5Gi"),
        (2**20, "example.com/cache-bytes", "1Mi"),
        (1.5 * 2**40, "example.com/scratch", "1.5Ti"),
        (120 * 2**40, "example.com/fast-pool", "120Ti"),
    ],
)
def test_amounts_are_rounded_and_bytes_get_a_unit(value, resource, shown):
    assert formatting.amount(value, resource) == shown


@pytest.mark.parametrize(
    ("free", "needed", "resource", "shown"),
    [
        (126 * 2**30 - 1, 126 * 2**30, "memory", ("125.9Gi", "126Gi")),
        (126 * 2**30, 126 * 2**30 + 1, "memory", ("126Gi", "126.1Gi")),
        (2**30 - 1, 2**30, "memory", ("1,023.9Mi", "1Gi")),
        (127.999, 128, "cpu", ("127.9", "128")),
        (0.29, 0.3, "cpu", ("0.29", "0.3")),
        (10**9, 10**9, "memory", ("953.7Mi", "953.7Mi")),
    ],
)
def test_too_little_never_reads_as_enough_nor_enough_as_too_little(free, needed, resource, shown):
    available = formatting.amount_available(free, resource, needed)
    assert (available, formatting.amount_needed(needed, resource)) == shown


def test_nearly_full_never_reads_as_full_nor_nearly_empty_as_empty():
    assert [formatting.percent(s) for s in (0, 0.001, 0.29, 0.999)] == ["0%", "<1%", "29%", "99%"]


def test_a_size_keeps_the_order_in_which_billet_gives_it():
    size = {"cpu": "2", "disk": "1Ti", "memory": "4Gi"}
    assert formatting.assignments(size) == "cpu=2 disk=1Ti memory=4Gi"


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [(-5, "0s"), (119, "119s"), (120, "2m"), (7199, "119m"), (7200, "2h"), (172_800, "2d")],
)
def test_an_age_takes_a_larger_unit_once_there_are_two_of_it(seconds, shown):
    then = datetime(2030, 1, 1, tzinfo=UTC)
    assert formatting.age(then, then + timedelta(seconds=seconds)) == shown


def test_a_targets_causes_are_in_words_and_keep_a_resources_name():
    assert formatting.causes(["probe_gated"]) == "probe gated"
    short = ["insufficient:cpu", "insufficient:fast_disk"]
    assert formatting.causes(short) == "insufficient cpu, fast_disk"
    mixed = ["model", "fragmented:gpu", "insufficient:cpu"]
    assert formatting.causes(mixed) == "wrong model, fragmented gpu, insufficient cpu"


@pytest.mark.parametrize(
    ("counts", "exact", "shown"),
    [
        ({}, True, "no nodes"),
        ({8: 1, 0.5: 1200}, True, "1 node with 8 free, 1,200 with 0.5"),
        ({8: 2, 4: 1}, False, "2 nodes with 8+ free, 1 with 4+"),
        (
            dict.fromkeys((8, 6, 4, 2, 0), 2),
            True,
            "2 nodes with 8 free, 2 with 6, 2 with 4, 4 with less",
        ),
    ],
)
def test_a_split_tells_the_largest_amounts_and_counts_the_rest(counts, exact, shown):
    parts = [PartCount(free=free, count=count) for free, count in counts.items()]
    assert formatting.split(Split(resource="gpu", kind="node", parts=parts, exact=exact)) == shown


def test_a_workloads_devices_and_models_are_told_together():
    shown = formatting.hardware({"gpu": ["0", "1"], "nic": ["a"]}, {"gpu": "t4", "cpu": "arm"})
    assert shown == "cpu:arm, gpu:t4 on devices 0,1, nic on device a"


def test_help_does_not_load_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "billet_services.cli", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "billet_services.formatting" in imported
    assert "numpy" not in imported
