"""Checked options: the defaults, then a preset, then the user's file, then what the caller gives."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import pydantic
import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from asr_sr_bench.common.redaction import MASK, masked
from asr_sr_bench.data.text import read_text
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.options.crossasr_config import translate
from asr_sr_bench.options.schema import BenchOptions, CommonOptions
from asr_sr_bench.plugins.components import config_texts, unknown

Options = TypeVar("Options", bound=CommonOptions)

MAX_DEPTH = 8
MAX_CHARACTERS = 100_000
_GATE_SWITCHES = ("baseline", "require")  # a template with an unset variable must not turn the gate off
_CHANGE_NO_RESULT = ("out", "trainer", "wandb")
_BRANCH = re.compile(r"constrained-|list\[")  # how pydantic names the types of a union
_MASKED = re.compile(rf"(?<![\w*]){re.escape(MASK)}(?![\w*])")


class _TextLoader(yaml.SafeLoader):
    """Leaves every value but null as text, so that its option's type decides: speaker 007 stays 007."""

    yaml_implicit_resolvers: ClassVar[dict[str, Any]] = {}

    def construct_scalar(self, node: Any) -> Any:
        text = super().construct_scalar(node)
        in_curly_quotes = node.style is None and text[:1] + text[-1:] in ("“”", "‘’")
        return text[1:-1] if in_curly_quotes else text

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for place, key in enumerate(keys):
            if key in keys[:place]:
                raise yaml.YAMLError(f'"{key}" is given twice (line {node.value[place][0].start_mark.line + 1})')
            value = node.value[place][1]
            if str(key).rpartition(".")[2] in _GATE_SWITCHES and value.value == "":
                raise yaml.YAMLError(f'"{key}" has no value (line {value.start_mark.line + 1}). Write null for none')
        return super().construct_mapping(node, deep)


_TextLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^(?:null|~|)$"), ["n", "~", ""])


def parse_yaml(text: str, origin: str) -> Any:
    require(len(text) <= MAX_CHARACTERS, f"{origin} is over the limit of {MAX_CHARACTERS} characters.")
    depth = 0
    try:
        for event in yaml.parse(text):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            require(depth <= MAX_DEPTH, f"{origin} is nested over {MAX_DEPTH} levels deep.")
            require(not isinstance(event, yaml.AliasEvent), f"{origin} uses a YAML alias; write ${{option}} instead.")
        return yaml.load(text, _TextLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{origin} is not valid YAML: " + str(error).replace('in "<unicode string>", ', "")) from None


def nested(option: str, value: Any) -> dict[str, Any]:
    keys = option.split(".")
    require(len(keys) <= MAX_DEPTH and all(keys), f'"{option}" is not the name of an option.')
    for key in reversed(keys):
        value = {key: value}
    return value


def _file(path: Path) -> list[dict[str, Any]]:
    text = read_text(path).replace("\N{NO-BREAK SPACE}", " ")
    # JSON is YAML, but for its tabs.
    content = parse_yaml(text.replace("\t", " ") if path.suffix.lower() == ".json" else text, str(path))
    require(content and isinstance(content, dict), f"{path} must hold lines of the form `option: value`.")
    content = translate(content, path) or content
    return [nested(str(option), value) for option, value in content.items()]


def _take(option: str, layers: Sequence[dict[str, Any]]) -> list[str]:
    """Remove `option` from every layer, and return its last value as a list."""
    last = [None, *(layer.pop(option) for layer in layers if option in layer)][-1]
    return [str(value) for value in (last if isinstance(last, list) else [last]) if value is not None]


def _with_presets(command: str, layers: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The layers, under the presets that they name and those that the presets name in turn."""
    presets, below = config_texts("preset", command), []
    for name in _take("preset", layers):
        if name not in presets:
            raise unknown("preset", name, presets)
        below += _with_presets(command, [parse_yaml(presets[name], name)])
    return below + layers


def merge_options(schema: type[Options], layers: Sequence[dict[str, Any]]) -> Options:
    """The checked options, in which later layers win. Raises `UserError` for an unknown option or a wrong value."""
    options = _merge(schema, layers, {})
    if isinstance(options, BenchOptions) and options.wants_demo:
        return _merge(schema, layers, {"preset": "first"})
    return options


def _merge(schema: type[Options], given: Sequence[dict[str, Any]], lowest: dict[str, Any]) -> Options:
    layers = [dict(layer) for layer in given]
    from_files = [layer for name in _take("config", layers) for layer in _file(Path(name).expanduser())]
    layers = _with_presets(schema.command, [lowest, *from_files, *layers])
    if schema is BenchOptions:
        layers.append({"gate": {"require": _limits(layers)}})
    defaults = schema.model_validate({}).as_data()
    try:
        merged: Any = OmegaConf.to_container(OmegaConf.merge(defaults, *layers), resolve=True)
    except (OmegaConfBaseException, TypeError) as error:
        raise UserError(f"The options do not fit together: {error}") from None
    _refuse_masked(merged, from_files)
    try:
        return schema.model_validate(merged)
    except pydantic.ValidationError as error:
        raise UserError("\n".join(dict.fromkeys(_explain(problem, defaults) for problem in error.errors()))) from None


def _limits(layers: Sequence[dict[str, Any]]) -> list[Any]:
    """All that `gate.require` is given, so that none is dropped unseen. A null drops those before it."""
    limits: list[Any] = []
    for layer in layers:
        gate = layer.get("gate", {})
        require(isinstance(gate, dict), "gate is a group of options. Set one such as gate.baseline.")
        given = gate.get("require", [])
        if given is None:
            limits = []
        else:
            limits += given if isinstance(given, list) else [given]
    return limits


def _refuse_masked(merged: dict[str, Any], from_files: Sequence[dict[str, Any]]) -> None:
    """A run's config.yaml has lost its secrets, so a value that held one must be given again."""
    written = {option for layer in from_files for option, value in _entries(layer) if _is_masked(value)}
    for option, value in _entries(merged):
        require(
            option not in written or not _is_masked(value),
            f"{option} has {MASK} in the config file, where a secret was masked. Give {option}=... again on the command"
            " line. A `command` can read its secret from the environment: write $API_KEY in its place.",
        )


def _is_masked(value: Any) -> bool:
    return not isinstance(value, dict) and bool(_MASKED.search(str(value)))


def _explain(problem: Any, defaults: dict[str, Any]) -> str:
    option = ".".join(part for part in problem["loc"] if isinstance(part, str) and not _BRANCH.match(part))
    names = [name for name, _ in _entries(defaults)]
    if problem["type"] == "extra_forbidden":
        return str(unknown("option", option, ["preset", "config", *names]))
    if problem["type"] == "model_type":
        example = next((name for name in names if name.startswith(f"{option}.")), f"{option}.NAME")
        return f"{option} is a group of options, but is empty or has one value. Set one such as {example}."
    return f"{option}={problem['input']}: {problem['msg']}."


def _entries(options: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each option and each group, under its full name."""
    for key, value in options.items():
        yield f"{prefix}{key}", value
        if isinstance(value, dict):
            yield from _entries(value, f"{prefix}{key}.")


def dump_options(options: dict[str, Any]) -> str:
    """YAML that `config=` reads back as the same options, but for secrets, which are masked."""
    return yaml.safe_dump(masked(options), sort_keys=False, allow_unicode=True).replace("${", r"\${")


def is_repeated_by(config: Path, options: dict[str, Any]) -> bool:
    """Whether `options` have every value of a run's config.yaml, apart from where and how that run was carried out."""
    then, now = (dict(_entries(yaml.safe_load(text))) for text in (config.read_bytes(), dump_options(options)))
    settings = [name for name, value in then.items() if not isinstance(value, dict)]
    return all(now.get(name) == then[name] for name in settings if name.partition(".")[0] not in _CHANGE_NO_RESULT)
