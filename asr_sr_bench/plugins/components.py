"""Models, attacks and defenses by name: finding their types, checking their parameters, building them."""

import difflib
import inspect
import itertools
import pkgutil
import typing
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, Self

import pydantic
import yaml

from asr_sr_bench.common.hashing import digest, file_digest
from asr_sr_bench.errors import UserError, require

Kind = Literal["model", "attack", "defense", "channel", "voice"]
_Class = type  # inside `Spec`, that name is a field's

MAX_SWEEP = 10_000
_OBJECT = "(an object in Python)"
_PASSED_BY_US = ("speakers", "trust_code")
_STRICT_NUMBERS = pydantic.ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, arbitrary_types_allowed=True)


def config_texts(*folder: str) -> dict[str, str]:
    """The YAML files shipped in one folder of the configs, by name."""
    entries = files("asr_sr_bench.configs").joinpath("/".join(folder) or ".").iterdir()
    found = {e.name.removesuffix(".yaml"): e.read_text("utf-8") for e in entries if e.name.endswith(".yaml")}
    return dict(sorted(found.items()))


@cache
def builtins(kind: Kind) -> dict[str, dict[str, Any]]:
    return {name: yaml.safe_load(text) for name, text in config_texts(kind).items()}


def unknown(what: str, name: str, valid: Iterable[str]) -> UserError:
    """An error that points at the nearest valid name."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.5)
    hint = f'Did you mean "{nearest[0]}"?' if nearest else f"Choose from: {', '.join(names) or 'nothing'}."
    return UserError(f'Unknown {what} "{name}". {hint}')


class Given(str):
    """A component's `type` that is a class or an object from Python. The text is what files record of it."""

    thing: Any

    @classmethod
    def of(cls, thing: object) -> Self:
        given = cls(f"{thing.__module__}:{thing.__qualname__}" if isinstance(thing, type) else _OBJECT)
        given.thing = thing
        return given


@dataclass(frozen=True)
class Spec:
    """A component with every parameter settled.

    Attributes:
        type: a built-in name, "module:Class", or a `Given`.
        swept: the parameters that were given as a list.
    """

    kind: Kind
    name: str
    type: str
    params: dict[str, Any] = field(default_factory=dict)
    swept: tuple[str, ...] = ()

    @property
    def factory(self) -> Callable[..., Any]:
        return _factory(self.kind, self.type)

    @property
    def instance(self) -> Any:
        """The object, if it was given already built."""
        return self.type.thing if isinstance(self.type, Given) and self.type == _OBJECT else None

    @property
    def options(self) -> dict[str, Any]:
        """The parameters under their full option names."""
        return {f"{self.kind}.{self.name}.{key}": value for key, value in self.params.items()}

    @property
    def swept_options(self) -> list[str]:
        return [f"{self.kind}.{self.name}.{key}" for key in self.swept]

    @property
    def swept_values(self) -> list[str]:
        """What tells it from the other members of its sweep, as in `steps=10`."""
        return [f"{key}={self.params[key]}" for key in self.swept]

    @property
    def source_mark(self) -> str | None:
        """What a user's class adds to a key without being probed: the modules and files that it reads, if any."""
        from asr_sr_bench.plugins.fingerprints import code_digest, imported_files, named_files  # imports PyTorch

        if self.instance is not None:
            return code_digest(self.instance)
        if self.type in builtins(self.kind):
            return None
        contents = [*map(file_digest, imported_files(self.factory)), *named_files(self.params).values()]
        return digest(contents) if contents else None

    @property
    def version(self) -> int | str:
        return getattr(self.factory if self.instance is None else self.instance, "version", 1)

    @property
    def identity(self) -> list[Any]:
        """Its type, parameters and version. For a user's own class, also its file or else its code.

        A class lists the parameters that change no result, such as a timeout, in `unkeyed`.
        """
        from asr_sr_bench.plugins.fingerprints import code_digest

        factory = self.factory
        if self.instance is not None:
            return [factory.__qualname__, self.version]
        keyed = {key: value for key, value in self.params.items() if key not in getattr(factory, "unkeyed", ())}
        identity = [str(self.type), keyed, self.version]
        if self.type in builtins(self.kind):
            return identity
        in_script = isinstance(self.type, Given) and factory.__module__ == "__main__"
        with suppress(OSError, TypeError):  # it was defined in a notebook
            if not in_script and "<locals>" not in self.type:
                return [*identity, digest(Path(inspect.getsourcefile(factory) or "").read_bytes().hex())]
        return [*identity, code_digest(factory)]

    def is_a(self, *classes: _Class) -> bool:
        """Whether the part is of one of these classes, as far as can be told without building it.

        >>> from asr_sr_bench.attacks.base import Attack
        >>> specs("attack", "pgd")[0].is_a(Attack), specs("defense", "qt")[0].is_a(Attack)
        (True, False)
        """
        return inspect.isclass(self.factory) and issubclass(self.factory, classes)

    def takes(self, parameter: str) -> bool:
        return parameter in inspect.signature(self.factory).parameters

    def build(self, **ours: Any) -> Any:
        """The part itself. Of the further arguments `ours`, it gets those that its constructor takes.

        What a component reads from its own files, such as a language, it gives as `settled_params`. They join `params`.
        """
        if self.instance is not None:
            return self.instance
        try:
            built = self.factory(**{key: value for key, value in ours.items() if self.takes(key)} | self.params)
        except ValueError as error:
            raise UserError(f'{self.kind} "{self.name}": {error}') from error
        self.params.update(getattr(built, "settled_params", {}))
        return built

    def build_as(self, *classes: _Class) -> Any:
        """As `build`, but a part that is of none of these classes is refused."""
        built, wanted = self.build(), " or ".join(f"{cls.__module__}.{cls.__name__}" for cls in classes)
        require(isinstance(built, classes), f"{self.type} must subclass {wanted}.")
        return built


def specs(kind: Kind, name: str, given: Mapping[str, Any] | None = None) -> list[Spec]:
    """One spec for each combination of the lists in `given`, checked against the type's constructor."""
    values = dict(given or {})
    type_name = values.pop("type", name)
    type_name = type_name if isinstance(type_name, Given) else str(type_name)
    factory = _factory(kind, type_name)
    prefix = f"{kind}.{name}."
    if type_name == _OBJECT:
        require(not values, f'{kind} "{name}" is an object, so {prefix}{min(values, default="")} cannot change it.')
        return [Spec(kind, name, type_name)]
    configured = {key: value for key, value in builtins(kind).get(type_name, {}).items() if key != "type"}
    parameters = {
        key: parameter
        for key, parameter in inspect.signature(factory).parameters.items()
        if (key not in _PASSED_BY_US or key in configured)
        and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }
    defaults = {key: p.default for key, p in parameters.items() if p.default is not p.empty}
    settled = defaults | configured | values
    for key in settled.keys() - parameters.keys():
        raise unknown("option", prefix + key, [prefix + valid for valid in parameters])
    for key in parameters.keys() - settled.keys():
        raise UserError(f'{kind} "{name}" needs a value for {prefix}{key}.')
    hints = typing.get_type_hints(factory.__init__ if inspect.isclass(factory) else factory)
    choices, size = {}, 1
    for key, value in settled.items():
        if typing.get_origin(hints.get(key)) is tuple and isinstance(value, list):  # one value, and no sweep
            value = values[key] = tuple(value)
        listed = value if isinstance(value, list) else [value]
        size *= len(listed)
        require(listed, f"{prefix}{key} is an empty list; give at least one value.")
        require(size <= MAX_SWEEP, f'The sweep of {kind} "{name}" has over {MAX_SWEEP} combinations.')
        checked = [_check(prefix + key, hints.get(key), item) for item in listed] if key in values else listed
        choices[key] = list(dict.fromkeys(checked))
    swept = tuple(key for key, value in values.items() if isinstance(value, list))
    rows = [dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())]
    return [Spec(kind, name, type_name, row, swept) for row in rows]


def _check(option: str, hint: Any, value: Any) -> Any:
    require(not isinstance(value, list | dict), f"{option} takes a single value, or a flat list of them for a sweep.")
    if hint is None:  # with no annotation to go by, read the text as YAML does
        return yaml.safe_load(value) if isinstance(value, str) else value
    try:
        return pydantic.TypeAdapter(hint, config=_STRICT_NUMBERS).validate_python(value)
    except pydantic.ValidationError as error:
        raise UserError(f"{option}={value}: {error.errors()[0]['msg']}.") from None


def _factory(kind: Kind, type_name: str) -> Callable[..., Any]:
    if isinstance(type_name, Given):
        return type_name.thing if isinstance(type_name.thing, type) else type(type_name.thing)
    require(type_name != _OBJECT, f"That run's {kind} was an object in Python, so only its Python call can repeat it.")
    if type_name in builtins(kind):
        return pkgutil.resolve_name(builtins(kind)[type_name]["type"])
    if ":" not in type_name:
        raise unknown(kind, type_name, builtins(kind))
    return imported(f"{kind} type", type_name)


def imported(what: str, name: str) -> Any:
    """The thing that `module:name` stands for. `what` says what it is meant to be, for the message."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f'Cannot import the {what} "{name}": {error}.') from error
