"""The map and the bars, with no server."""

import pytest
from msgspec.structs import replace

from billet.queries import TargetView, Usage
from billet_services.console.bars import usage_bar
from billet_services.console.fleet_map import Fleet, MapOptions, lay_out, outlines, tile_of
from billet_services.console.short_names import short_names


def a_usage(*, used=0, reserved=0, limit=10, ceiling=None, checked=True):
    ceiling = limit if ceiling is None else ceiling
    return Usage(
        used=used,
        starting=0,
        reserved=reserved,
        free=limit - used - reserved,
        free_at_ceiling=ceiling - used - reserved,
        limit=limit,
        ceiling=ceiling,
        checked=checked,
    )


def a_target(name="node", *, state="ready", labels=None, **resources):
    return TargetView(
        name=name,
        shard=name,
        state=state,
        fresh=state != "stale",
        observed_at=None,
        labels=labels or {},
        taints=[],
        probe=False,
        guests=0,
        load=0,
        resources=resources or {"cpu": a_usage()},
    )


def names_on(targets, **focus):
    drawn = lay_out(Fleet.of(targets, to_ceiling=True), MapOptions(**focus))
    return {group.value: [tile.target.name for tile in group.tiles] for group in drawn.groups}


def test_a_target_that_can_grow_is_full_only_where_the_pool_never_counts_on_that():
    target = a_target(cpu=a_usage(used=10, ceiling=40))
    assert tile_of(target, to_ceiling=True).status == "open"
    assert tile_of(target, to_ceiling=False).status == "full"


def test_an_unchecked_resource_fills_nothing():
    target = a_target(cpu=a_usage(used=30, checked=False), memory=a_usage(used=2))
    assert tile_of(target, to_ceiling=True).resource == "memory"


def test_groups_follow_a_label_and_names_count_up():
    targets = [
        a_target("n-10", labels={"zone": "a"}),
        a_target("n-1"),
        a_target("n-9", labels={"zone": "a"}),
        a_target("n-2", labels={"zone": "ab"}),
    ]
    assert list(names_on(targets, by="zone").items()) == [
        ("a", ["n-9", "n-10"]),
        ("ab", ["n-2"]),
        ("", ["n-1"]),
    ]
    assert names_on(targets, search="Zone=A n-1") == {"": ["n-10"]}


def test_the_search_knows_a_targets_name_and_shard_as_labels():
    targets = [a_target("pve-3"), replace(a_target("pve-30"), shard="East")]
    assert names_on(targets, search="name=PVE-3") == {"": ["pve-3"]}
    assert names_on(targets, search="shard=east") == {"": ["pve-30"]}
    assert names_on(targets, search="name") == {}


def test_the_legend_finds_a_target_under_each_of_its_states():
    targets = [
        replace(a_target("old", state="cordoned"), fresh=False),
        replace(a_target("sick", state="draining"), healthy=False),
    ]
    for mark, name in [("cordoned", "old"), ("stale", "old"), ("unhealthy", "sick")]:
        assert names_on(targets, mark=mark) == {"": [name]}


AZURE = "/subscriptions/{}/resourceGroups/{}/providers/Microsoft.RedHatOpenShift/clusters/{}"


@pytest.mark.parametrize(
    "short",
    [
        {"pve-1.lab": "pve-1.lab", "/a/b": "/a/b", "x" * 60: "x" * 60},
        {f"compute-node-{n}.rack4.example.internal": f"compute-node-{n}.rack4…" for n in (1, 2)},
        {f"node-1.compute-hall.{site}.internal": f"node-1.compute-hall.{site}…" for site in "ab"},
        {
            AZURE.format("s1", "red", "prod"): "…/s1/…/red/…/clusters/prod",
            AZURE.format("s2", "red", "prod"): "…/s2/…/red/…/clusters/prod",
            AZURE.format("s1", "blue", "prod"): "…/blue/…/clusters/prod",
            AZURE.format("s1", "blue", "test"): "…/clusters/test",
        },
        {"…/b": "…/b", "a" * 30 + "/b": "a" * 30 + "/b"},
    ],
)
def test_long_names_keep_the_parts_that_tell_them_apart(short):
    assert short_names(short, 20) == short


def test_each_of_ten_thousand_targets_is_one_cell_in_one_of_a_hundred_blocks():
    targets = [a_target(f"n-{n}", state="ready" if n % 10 else "stale") for n in range(10_000)]
    [group] = lay_out(Fleet.of(targets, to_ceiling=True), MapOptions()).groups
    drawn = [outlines(block) for block in group.blocks()]
    assert [(one["open"].count("M"), one["stale"].count("M")) for one in drawn] == [(90, 10)] * 100
    assert names_on(targets, block=100)[""][-1] == "n-9999"


@pytest.mark.parametrize(
    "usage",
    [
        a_usage(used=30, reserved=5),
        a_usage(limit=0),
        a_usage(used=1, limit=-2),
        a_usage(used=10**15 - 1, reserved=1, limit=10**15),
    ],
)
def test_a_bar_stays_in_its_box_and_shows_the_least_reservation(usage):
    spans = usage_bar(usage).spans
    assert all(start >= 0 and 1 <= width <= 100.1 - start for _, start, width in spans)
    assert ("reserved" in [kind for kind, *_ in spans]) == bool(usage.reserved)
