import subprocess
import sys
from typing import Literal

import click
import msgspec
import pytest

import billet
from billet import errors, queries
from tests.contract.python_surface import names_in, package_lines, signature_lines
from tests.contract.surface import breaks, command_lines, present, recorded, schema_lines
from tests.releases import RELEASES


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_nothing_that_a_release_made_public_is_gone_or_changed(release):
    promised = recorded(release)
    assert breaks(promised, present(names_in(promised))) == []


def test_a_strictly_typed_program_can_import_every_name_of_a_release(tmp_path):
    names = {name for release in RELEASES for name in names_in(recorded(release))}
    pairs = sorted(name.split(":") for name in names)
    imports = [
        f"from {module} import {name} as _{number}"
        for number, (module, name) in enumerate(pairs)
        if "." not in name
    ]
    assert len(imports) > 100
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=", "-c", "\n".join(imports)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_snapshots_cover_every_kind_of_promise():
    assert {
        "python billet:Client.place(wait) defaults to False",
        "python billet:Client.connection",
        "python billet.parts:ask => connection",
        "python billet.subjects:PREFIX is 'billet.v1'",
        "python billet.errors:Rejected is a billet.errors:BilletError",
        "billet place --wait is a flag",
        "billet agent kubernetes => --target",
        "schema workload.requested priority defaults to 0",
        "schema workload.placed shard is always there",
        "setting BILLET_STREAM_BACKLOG is read",
        "console GET /pools/*/targets/*",
    } <= set().union(*map(recorded, RELEASES))


def test_a_python_name_is_judged_by_what_its_old_path_imports(monkeypatch):
    names = ["billet.errors:BilletError", "billet.errors:Rejected", "billet.errors:Rejected.reason"]
    before = set(package_lines(names))

    class Renamed(errors.Rejected):
        pass

    monkeypatch.setattr(errors, "Rejected", Renamed)
    assert breaks(before, set(package_lines(names))) == []
    monkeypatch.delattr(errors, "Rejected")
    assert "gone or changed: python billet.errors:Rejected" in breaks(
        before, set(package_lines(names))
    )


def test_every_reply_and_event_takes_the_fields_and_words_of_a_later_version():
    def faults(info):
        if isinstance(info, msgspec.inspect.StructType):
            yield from [info.cls] * info.forbid_unknown_fields
            inner = [field.type for field in info.fields]
        else:
            if isinstance(info, msgspec.inspect.LiteralType) and "waiting" not in info.values:
                yield info.values
            inner = [getattr(info, name, None) for name in ("item_type", "value_type")]
            inner += getattr(info, "types", ())
        for one in filter(None, inner):
            yield from faults(one)

    replies = [
        kind
        for kind in vars(queries).values()
        if isinstance(kind, type) and issubclass(kind, queries.views.Reply)
    ]
    assert queries.Shown in replies
    infos = msgspec.inspect.multi_type_info([*replies, billet.AnyEvent])
    assert [fault for info in infos for fault in faults(info)] == []


def function(signature):
    return set(signature_lines("f", signature))


def command(*options):
    return set(command_lines("c", click.Command("c", params=list(options))))


def struct(is_input, *fields):
    return set(schema_lines(msgspec.defstruct("S", fields, kw_only=True), is_input=is_input))


def message(*fields):
    return struct(True, *fields)


def event(*fields):
    return struct(False, *fields)


WAIT = click.Option(["--wait"], is_flag=True)

BREAKING = {
    "a renamed parameter": (function(lambda a: 0), function(lambda b: 0)),
    "a new required parameter": (function(lambda a: 0), function(lambda a, b: 0)),
    "swapped parameters": (function(lambda a, b: 0), function(lambda b, a: 0)),
    "another default": (function(lambda a=1: 0), function(lambda a=2: 0)),
    "a removed flag": (command(WAIT), command()),
    "a flag that now takes a value": (command(WAIT), command(click.Option(["--wait"]))),
    "a new required option": (command(), command(click.Option(["--to"], required=True))),
    "a new required field": (message(("a", int)), message(("a", int), ("b", int))),
    "a field that takes less": (message(("a", int | str)), message(("a", int))),
    "a removed choice": (message(("a", Literal["x", "y"])), message(("a", Literal["x"]))),
    "another default in a message": (message(("a", int, 1)), message(("a", int, 2))),
    "an event that loses a field": (event(("a", int), ("b", int)), event(("a", int))),
    "a new choice in a reply": (event(("a", Literal["x"])), event(("a", Literal["x", "y"]))),
    "an event field that may now be null": (event(("a", int)), event(("a", int | None))),
    "an event field that may now be absent": (event(("a", int)), event(("a", int, 0))),
}
ADDING = {
    "a new function": (set(), function(lambda a: 0)),
    "an optional parameter": (function(lambda a: 0), function(lambda a, *, b=1: 0)),
    "a parameter that gains a default": (function(lambda a: 0), function(lambda a=1: 0)),
    "a new flag": (command(), command(WAIT)),
    "an optional field": (message(("a", int)), message(("a", int), ("b", int, 0))),
    "a field that takes more": (message(("a", int)), message(("a", int | str))),
    "a new field in an event": (event(("a", int)), event(("a", int), ("b", int))),
}


@pytest.mark.parametrize("change", BREAKING)
def test_a_breaking_change_fails(change):
    assert breaks(*BREAKING[change])


@pytest.mark.parametrize("change", ADDING)
def test_an_addition_passes(change):
    before, after = ADDING[change]
    assert before != after
    assert breaks(before, after) == []
