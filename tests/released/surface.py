"""Describes what scripts can depend on, for whichever SegBanana is imported, and compares two descriptions.

A description maps a name to its parameters. Each has `required`, and may have a `position`, a `default` and more.
"""

import dataclasses
import inspect
import typing

import numpy as np
import typer

import segbanana
from segbanana.cli.main import app

API = "/segbanana/v1"
METHODS = {
    "Session": ("run", "refine", "estimate"),
    "Result": ("save", "save_trajectories"),
    "RunContext": ("cancel",),
}
ATTRIBUTES = {"Result": ("labelmap", "report"), "Progress": ("stage", "fraction")}
CONSTRUCTORS = ("Box", "Click", "RunContext", "Session")
SLICER_LOGIC = """connect startServer stopServer openCase run refine submit diagnosis marks setLocked jumpToSlice
    cancel close renewHold"""
FREE_IN_A_REPORT = ("settings", "usage", "trace")
KEYED_BY_NAME = ("labels", "quality", "volumes_ml", "models", "supports", "outputs", "side", "prices", "coverage")


def broken(released, today):
    """What a script that was written for the release would now trip over. Additions are fine."""
    faults = [f"{name} is gone" for name in released if name not in today]
    for name in released.keys() & today.keys():
        old, new = released[name], today[name]
        faults += [f"{name} lost {key}" for key in old if key not in new]
        for key, now in new.items():
            was = old.get(key, {})
            if now["required"] and not was.get("required"):
                faults.append(f"{name} now requires {key}")
            for fact in was.keys() - {"required"}:
                kept = (
                    set(was[fact]) <= set(now.get(fact, was[fact])) if fact == "choices" else was[fact] == now.get(fact)
                )
                faults += [] if kept else [f"{name}: the {fact} of {key} was {was[fact]!r}, and is {now.get(fact)!r}"]
    return sorted(faults)


def python():
    found = {}
    for name in segbanana.__all__:
        value = getattr(segbanana, name)
        found[name] = signature(value) if name in CONSTRUCTORS or inspect.isfunction(value) else {}
        if inspect.isclass(value):
            fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
            found |= {f"{name}.{each}": {} for each in ATTRIBUTES.get(name, ()) if each in [*fields, *dir(value)]}
            found |= methods(value, METHODS.get(name, ()), name)
            bases = [base for base in ("SegBananaError", "InputError") if issubclass(value, getattr(segbanana, base))]
            found |= {f"{name} as a {base}": {} for base in bases if base != name}
    return found


def slicer_logic():
    from SegBanana import SegBananaError, SegBananaLogic
    from SegBananaLib.Task import Task

    found = {"SegBananaLogic": signature(SegBananaLogic), SegBananaError.__name__: {}}
    found |= methods(SegBananaLogic, SLICER_LOGIC.split(), "SegBananaLogic")
    return found | methods(Task, ("wait", "cancel", "listen"), "Task")


def methods(owner, names, title):
    return {f"{title}.{name}": signature(getattr(owner, name)) for name in names if hasattr(owner, name)}


def signature(function):
    found = {}
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, each in enumerate(parameters):
        if each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            continue
        found[each.name] = facts = {"required": each.default is each.empty}
        if each.kind is not each.KEYWORD_ONLY:
            facts["position"] = position
        if each.kind is not each.POSITIONAL_ONLY:
            facts["keyword"] = True
        facts |= _default(each.default)
    return found


def commands(command=None, name="segbanana"):
    command = command or typer.main.get_command(app)
    found = {name: {}}
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        facts = {"required": each.required} | _default(each.default)
        facts |= {"repeats": True} if each.multiple or each.nargs == -1 else {}
        hint = typing.get_type_hints(inspect.unwrap(command.callback)).get(each.name)
        if choices := _choices(hint):
            facts["choices"] = sorted(choices)
        if each in arguments:
            found[name][f"argument {arguments.index(each) + 1}"] = facts
            continue
        for number, flag in enumerate([*each.opts, *each.secondary_opts]):
            # A further spelling of a required option is no new demand.
            found[name][flag] = facts | {"switch": each.is_flag, "required": each.required and not number}
    for word, inner in getattr(command, "commands", {}).items():
        found |= commands(inner, f"{name} {word}")
    return found


def routes(openapi):
    """Our own, with their query, header, form and JSON fields."""
    found = {}
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items() if path.startswith(API) else ():
            # MONAI Label's login adds a `token` to every route.
            given = [x for x in operation.get("parameters", ()) if x["in"] != "path" and x["name"] != "token"]
            fields = {each["name"]: {"required": each.get("required", False)} for each in given}
            for content in operation.get("requestBody", {}).get("content", {}).values():
                schema = content["schema"]
                if "$ref" in schema:
                    schema = openapi["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
                fields |= {key: {"required": key in schema.get("required", ())} for key in schema.get("properties", ())}
            # A client never sees what a path's blanks are called.
            blanked = "/".join("{}" if part.startswith("{") else part for part in path.split("/"))
            found[f"{method.upper()} {blanked}"] = fields
    return found


def settings():
    return {key: {} for key in keys(segbanana.Settings().model_dump())}


def keys(value, prefix=""):
    """The paths of all keys in a JSON value. A `*` stands for the name of a label, a case or a file."""
    if isinstance(value, list | tuple):
        return sorted({key for each in value for key in keys(each, f"{prefix[:-1]}[].")})
    found = set()
    for key, inner in value.items() if isinstance(value, dict) else ():
        path = prefix + ("*" if prefix[:-1].rpartition(".")[2] in KEYED_BY_NAME else key)
        found |= {path, *([] if key in FREE_IN_A_REPORT else keys(inner, f"{path}."))}
    return sorted(found)


def diagnosis(found):
    """All that the Slicer logic's diagnosis offers a script."""

    def rows(listed):
        return [[row.index, row.quality, row.diagnosis, list(row.locked)] for row in listed]

    said = {"summary": found.summary, "warnings": list(found.warnings), "reading": found.reading, "axis": found.axis}
    return said | {name: rows(getattr(found, name)) for name in ("slices", "rows", "doubts")}


def runs(voxels):
    """Every voxel, in little space: the shape, where each run of one value starts, and its value."""
    flat = voxels.ravel().astype(int)
    starts = np.flatnonzero(np.diff(flat, prepend=-1))
    return [list(voxels.shape), starts.tolist(), flat[starts].tolist()]


def _choices(hint):
    inner = typing.get_args(hint)
    return inner if typing.get_origin(hint) is typing.Literal else [one for each in inner for one in _choices(each)]


def _default(value):
    """None stands for "not given", so only other plain defaults are promises."""
    return {"default": value} if type(value) in (bool, int, float, str) else {}
