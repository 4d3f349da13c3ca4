"""The `billet` package's part of the public surface.

A name is a path such as `billet.client:Client.place`. It is judged by what importing that path
gives, so its code may move or be renamed as long as the old path still works.
"""

import ast
import contextlib
import dis
import importlib
import inspect
import pkgutil
import re
from typing import TypeVar

import msgspec

import billet

DEMANDS = " => "


def public_names():
    """What each public module defines or lists in `__all__`, and the members of those classes."""
    modules = ["billet", *(one.name for one in pkgutil.walk_packages(billet.__path__, "billet."))]
    for module in (importlib.import_module(name) for name in modules if "._" not in name):
        for name in {*getattr(module, "__all__", ()), *_defined_in(module)}:
            value = getattr(module, name)
            if not name.startswith("_") and not isinstance(value, TypeVar):
                yield f"{module.__name__}:{name}"
                yield from (f"{module.__name__}:{name}.{member}" for member in _members(value))


def wire_types():
    """The messages, events, requests and replies."""
    return [
        value
        for name, value in (vars(billet) | vars(billet.queries)).items()
        if isinstance(value, type(msgspec.Struct)) and name[0] != "_"
    ]


def names_in(lines):
    return {found[1] for line in lines if (found := re.fullmatch(r"python ([\w.:]+)", line))}


def package_lines(names):
    """The lines of those names that can be imported."""
    values = {}
    for name in names:
        with contextlib.suppress(ImportError, AttributeError):
            values[name] = _resolve(name)
    classes = {name: value for name, value in values.items() if inspect.isclass(value)}
    for name, value in values.items():
        path = f"python {name}"
        yield path
        if isinstance(value, str):
            yield f"{path} is {value!r}"
        elif inspect.isroutine(value):
            yield from signature_lines(path, value)
        elif name in classes:
            bases = [other for other in classes if issubclass(value, classes[other])]
            yield from (f"{path} is a {base}" for base in bases if base != name)
            if inspect.isfunction(value.__init__):
                yield from signature_lines(path, value.__init__)


def signature_lines(path, function):
    yield path
    yield f"{path} is {'awaited' if inspect.iscoroutinefunction(function) else 'called'}"
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        name = f"{path}({parameter.name})"
        yield name
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.VAR_POSITIONAL):
            yield f"{name} is at {position}"
        if parameter.default is not parameter.empty:
            yield f"{name} defaults to {parameter.default!r}"
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{path}{DEMANDS}{parameter.name}"


def _resolve(name):
    try:
        return pkgutil.resolve_name(name)
    except AttributeError:
        owner, _, member = name.rpartition(".")
        if ":" in owner and member in _members(pkgutil.resolve_name(owner)):
            return None  # Only an instance has it.
        raise


def _defined_in(module):
    for node in ast.parse(inspect.getsource(module)).body:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield node.name
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield name


def _members(value):
    """What Billet's code gives a class or its instances. Wire fields are in the schemas."""
    names = set()
    for base in value.__mro__ if inspect.isclass(value) else ():
        if base.__module__.partition(".")[0] == "billet":
            names.update(vars(base))
            if inspect.isfunction(init := vars(base).get("__init__")):
                steps = dis.get_instructions(init)
                names.update(step.argval for step in steps if step.opname == "STORE_ATTR")
    if value in wire_types():
        names.difference_update(value.__struct_fields__)
    return {name for name in names if not name.startswith("_")}
