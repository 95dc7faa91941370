"""From the words of a command line to checked options."""

from collections.abc import Sequence
from typing import Any

from asr_sr_bench.errors import require
from asr_sr_bench.options.merging import Options, merge_options, nested, parse_yaml


def load_options(schema: type[Options], arguments: Sequence[str]) -> Options:
    """Raises `UserError` for an unknown option or a value of the wrong type."""
    baselines = {argument for argument in arguments if argument.startswith("gate.baseline=")}
    require(len(baselines) < 2, "gate.baseline is given twice, but a gate has one baseline.")
    return merge_options(schema, [_layer(argument) for argument in arguments])


def _layer(argument: str) -> dict[str, Any]:
    option, equals, text = argument.partition("=")
    require(equals, f'Expected option=value, got "{argument}". Lists have no spaces or are quoted; see --help.')
    require(not option.startswith("-"), f"Options have no dashes: write {argument.lstrip('-')}.")
    value = parse_yaml(text, option) if text.startswith("[") else text
    require(
        text.strip() and (value or option != "gate.require"),
        f"{argument} has no value, as when a variable is not set. Give one, or write {option}=null for none.",
    )
    return nested(option, None if text == "null" else value)
