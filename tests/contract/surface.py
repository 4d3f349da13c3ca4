"""Everything public, as a set of lines, and the rule that tells a break from an addition.

A plain line is something that users may rely on: it must stay. A line `OWNER => DEMAND` is
something that they must supply or cope with: an owner that already exists may not gain one.
"""

import json
import re
from pathlib import Path

import click

import billet
from billet import subjects
from billet_services.cli import main
from billet_services.cli.errors import Exit
from billet_services.cli.provisioner.scripts import DID_NOTHING, variables_of
from billet_services.console.app import create_app
from tests.contract.python_surface import DEMANDS, package_lines, wire_types
from tests.contract.schemas import MESSAGES, components, tag_of

ROOT = Path(__file__).parents[2]


def breaks(before, after):
    """What would stop working for a user of `before`, in words."""
    gone = {line for line in before - after if DEMANDS not in line}
    new = {line for line in after - before if DEMANDS in line}
    return sorted(
        [f"gone or changed: {line}" for line in gone]
        + [f"newly demanded: {line}" for line in new if line.partition(DEMANDS)[0] in before]
    )


def recorded(release):
    return set((release / "surface.txt").read_text().splitlines())


def present(python_names):
    """The lines of this code. Of the `billet` package, it describes the given names."""
    lines = {*command_lines("billet", main), *_subject_lines(), *_script_lines(), *_route_lines()}
    lines |= {f"exit {code.value} {code.name.lower()}" for code in Exit}
    lines |= {f"setting {name} is read" for name in settings_in_source()}
    lines |= {f"setting {name} is documented" for name in settings_in_docs()}
    lines.update(package_lines(python_names))
    for kind in wire_types():
        is_input = kind in (*MESSAGES, *_PARTS_OF_MESSAGES) or kind.__name__.endswith("Request")
        lines.update(schema_lines(kind, is_input=is_input))
    return lines


_PARTS_OF_MESSAGES = (billet.Gang, billet.PodSet, billet.NodeGroup, billet.WorkloadDetails)


def command_lines(path, command):
    yield path
    arguments = [one for one in command.params if isinstance(one, click.Argument)]
    for parameter in command.params:
        if parameter in arguments:
            names = [f"argument {arguments.index(parameter) + 1}"]
        else:
            names = [] if parameter.hidden else [*parameter.opts, *parameter.secondary_opts]
        for name in names:
            yield from _parameter_lines(f"{path} {name}", parameter)
        if parameter.required:
            yield f"{path}{DEMANDS}{max(names, key=len)}"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from command_lines(f"{path} {name}", command.get_command(context, name))


def _parameter_lines(path, parameter):
    yield f"{path} {'is a flag' if getattr(parameter, 'is_flag', False) else 'takes a value'}"
    if parameter.multiple or parameter.nargs == -1:
        yield f"{path} repeats"
    if parameter.envvar:
        yield f"{path} reads {parameter.envvar}"
    # A default that is a path depends on the machine.
    if isinstance(parameter.default, str | int | float) and str(parameter.default)[:1] != "/":
        yield f"{path} defaults to {parameter.default!r}"
    yield from (f"{path} takes {choice}" for choice in getattr(parameter.type, "choices", ()))


def schema_lines(kind, *, is_input):
    """A sender may rely on each accepted form; a reader must cope with each possible one."""
    [reference], schemas = components([kind])
    schema = schemas[reference["$ref"].rpartition("/")[2]]
    owner = f"schema {tag_of(kind)}"
    yield owner
    for name, field in schema.get("properties", {}).items():
        path = f"{owner} {name}"
        yield path
        for form in _forms(field):
            # Readers skip new event types. A new value of a closed choice would fail to decode.
            is_open = is_input or "$" in form
            yield f"{path} may be {form}" if is_open else f"{path}{DEMANDS}may be {form}"
        if name in schema.get("required", ()):
            yield f"{owner}{DEMANDS}{name}" if is_input else f"{path} is always there"
        elif is_input and "default" in field:
            yield f"{path} defaults to {json.dumps(field['default'])}"


def _forms(schema):
    if "anyOf" in schema:
        return [form for option in schema["anyOf"] for form in _forms(option)]
    if "$ref" in schema:
        return ["$" + schema["$ref"].rpartition("/")[2]]
    if "enum" in schema:
        return [f"={value}" for value in schema["enum"]]
    inner = schema.get("items") or schema.get("additionalProperties")
    if isinstance(inner, dict):
        return [f"{schema['type']} of {form}" for form in _forms(inner)]
    return [schema.get("type", "anything")]


def _subject_lines():
    for name, value in vars(subjects).items():
        if name.endswith(("_STREAM", "_HEADER")):
            yield f"wire {value}"
    for subject in (subjects.config, subjects.workload, subjects.provisioning, subjects.event):
        yield f"wire {subject('pool')}"
    yield f"wire {subjects.report('pool', 'target')}"
    yield f"wire {subjects.query('pool', 'name')}"


def _script_lines():
    fields = dict.fromkeys(billet.WorkloadPlaced.__struct_fields__, "")
    pods = [billet.PodSet(resources={"x": "1"}, selector={"x": ""})]
    hardware = {"devices": {"x": []}, "models": {"x": ""}, "scale_up": {"x": 1}, "pods": pods}
    stated = {"resources": {"x": "1"}, "metadata": {"x": ""}}
    event = billet.WorkloadPlaced(**fields | stated | hardware)
    yield from (f"script {name}" for name in variables_of(event))
    yield f"script exit {DID_NOTHING} refuses"


def _route_lines():
    for route in create_app(None, pool="default", grafana_url="").routes:
        path = re.sub(r"{[^}]*}", "*", route.path)
        yield from (f"console {method} {path}" for method in route.methods - {"OPTIONS"})


def settings_in_docs():
    names = set(re.findall(r"`(BILLET_\w+)`", (ROOT / "docs/configuration.md").read_text()))
    return names | {name.removesuffix("_FILE") for name in names}


def settings_in_source():
    sources = [path for part in ("libs", "services") for path in (ROOT / part).rglob("*.py")]
    return {
        name.removesuffix("_FILE")
        for path in sources
        if path.name != "scripts.py"  # It sets variables, and reads none.
        for name in re.findall(r'"(BILLET_[A-Z_]*[A-Z])"', path.read_text())
        if name not in vars(subjects).values()
    }
