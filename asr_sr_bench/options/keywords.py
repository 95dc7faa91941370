"""From the arguments of a Python call to the options that the same request has on the command line."""

import dataclasses
import inspect
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from asr_sr_bench.channels.base import Channel
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.options.merging import Options, merge_options, nested
from asr_sr_bench.plugins.components import Given, Kind, Spec, builtins
from asr_sr_bench.plugins.fingerprints import code_digest

_SELECTING: dict[str, Kind] = {
    "models": "model",
    "attacks": "attack",
    "defenses": "defense",
    "channels": "channel",
    "crafted_on": "model",
    "tts": "voice",
    "adversarial": "attack",
    "augment": "defense",
}
_SCALARS = (str, int, float, type(None))

_Entry = dict[str, Any]


def options_of(schema: type[Options], keywords: Mapping[str, Any]) -> tuple[Options, list[object]]:
    """The checked options, and the objects that they refer to."""
    groups: dict[Kind, dict[str, _Entry]] = {kind: {} for kind in _SELECTING.values()}
    objects = _task_and_measures(keywords)
    layers = [nested(option, value) for option, value in {**keywords, **objects}.items() if option not in _SELECTING]
    for option in filter(keywords.__contains__, _SELECTING):
        kind = _SELECTING[option]
        if option == "augment" and any(isinstance(thing, Channel) for thing in _listed(keywords[option])):
            kind = "channel"
        configured = {name for layer in layers if isinstance(layer.get(kind), Mapping) for name in layer[kind]}
        names = _names(kind, keywords[option], groups[kind], configured)
        is_list = option not in ("tts", "adversarial", "augment") or (option == "augment" and len(names) > 1)
        require(is_list or len(names) <= 1, f"{option} takes one {kind}, but was given {len(names)}.")
        layers.append({option: names if is_list else next(iter(names), None)})
    given: dict[tuple[str, ...], Given] = {}
    own: dict[str, Any] = {kind: entries for kind, entries in groups.items() if entries}
    options = merge_options(schema, [_plain(layer, (), given) for layer in [own, *layers]])
    for (group, name, _), thing in given.items():
        getattr(options, group)[name]["type"] = thing
    options = options.model_copy(update=objects)
    return options, [thing.thing for thing in given.values() if not isinstance(thing.thing, type)]


def _task_and_measures(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The values of `task` and `measures`, with a `Given` in the place of each class or object."""

    def named(thing: object) -> object:
        return thing if isinstance(thing, str) else Given.of(thing)

    found: dict[str, Any] = {}
    if keywords.get("task") is not None:
        found["task"] = named(keywords["task"])
    if keywords.get("measures") is not None:
        found["measures"] = list(map(named, _listed(keywords["measures"])))
    return found


def _plain(value: Any, path: tuple[str, ...], given: dict[tuple[str, ...], Given]) -> Any:
    """The value as plain data. A class or object that is a part's `type` goes into `given`, and leaves its text."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, str | os.PathLike):
        return os.fspath(value).replace("${", r"\${")
    if len(path) == 3 and path[0] in _SELECTING.values() and path[2] == "type":
        given[path] = Given.of(value)
        return str(given[path])
    if isinstance(value, Mapping):
        return {str(key): _plain(item, (*path, str(key)), given) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item, path, given) for item in value]
    if not isinstance(value, _SCALARS):
        raise UserError(f"{'.'.join(path)} is a {type(value).__name__}, but must be a number, text, or a list of them.")
    return value


def _names(kind: Kind, chosen: Any, entries: dict[str, _Entry], configured: set[str]) -> list[str]:
    """A name for each thing that is chosen. Those that need defining are added to `entries`."""
    if isinstance(chosen, Mapping):
        for name, thing in chosen.items():
            require(not isinstance(thing, Mapping), f"Parameters go in {kind}={{...}}, and {kind}s= selects by name.")
            entries[str(name)] = {"type": thing} if _is_name(thing) else _entry(kind, thing)[1]
        return [str(name) for name in chosen]
    things = _listed(chosen)
    texts = [os.fspath(thing) for thing in things if _is_name(thing)]
    taken = {part.strip() for text in texts for part in text.replace("/", "+").split("+")}
    names = []
    for thing in things:
        if _is_name(thing) or thing is None:
            names.append(os.fspath(thing or "none"))
            continue
        stem, entry = _entry(kind, thing)
        name, number = stem, 1
        # A class takes its parameters from its group. An object has its own, and leaves that name to the group.
        while name in taken or (name in configured and not isinstance(thing, type)) or not _joins(entries, name, entry):
            number += 1
            name = f"{stem}_{number}"
        names.append(name)
    return list(dict.fromkeys(names))


def _listed(chosen: Any) -> list[Any]:
    if chosen is None:
        return []
    return list(chosen) if isinstance(chosen, list | tuple) else [chosen]


def _is_name(thing: object) -> bool:
    return isinstance(thing, str | os.PathLike)


def _joins(entries: dict[str, _Entry], name: str, entry: _Entry) -> bool:
    """Add the entry under a free name, or as one more value in a sweep of one parameter. False if neither works."""
    known = entries.setdefault(name, entry)
    if known is entry or (known["type"] is not entry["type"] and not _is_name(entry["type"])):
        return known is entry
    differing = [key for key in entry if known.get(key) != entry[key]]
    if len(differing) != 1 or differing == ["type"]:
        return not differing
    (key,) = differing
    known[key] = [*(known[key] if isinstance(known[key], list) else [known[key]]), entry[key]]
    return True


def _entry(kind: Kind, thing: Any) -> tuple[str, _Entry]:
    """A name and options for a class or an object. An object that its parameters build again is replaced by those."""
    factory = thing if isinstance(thing, type) else type(thing)
    path, stem = f"{factory.__module__}:{factory.__qualname__}", factory.__name__.lower()
    built_in = [name for name, config in builtins(kind).items() if config["type"] == path]
    if isinstance(thing, type):
        return (built_in[0], {"type": built_in[0]}) if len(built_in) == 1 else (stem, {"type": thing})
    if kind == "model" or not (built_in or dataclasses.is_dataclass(thing)):
        return stem, {"type": thing}
    params = {key: getattr(thing, key, thing) for key in inspect.signature(factory).parameters}
    if not all(isinstance(value, _SCALARS) for value in params.values()) or not _rebuilds(thing, params):
        return stem, {"type": thing}
    if not built_in:
        return stem, {"type": factory, **params}
    # Several names share one class, as `pgd` and `cw_inf` do.
    name = min(built_in, key=lambda name: sum(params[key] != value for key, value in _defaults(kind, name).items()))
    return name, {"type": name, **params}


def _defaults(kind: Kind, name: str) -> _Entry:
    declared = {key: each.default for key, each in inspect.signature(Spec(kind, name, name).factory).parameters.items()}
    return {key: builtins(kind)[name].get(key, default) for key, default in declared.items()}


def _rebuilds(thing: Any, params: _Entry) -> bool:
    try:
        return code_digest(type(thing)(**params)) == code_digest(thing)
    except (TypeError, ValueError):
        return False
