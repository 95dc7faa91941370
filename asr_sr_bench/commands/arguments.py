"""From the words of a command line to checked options."""

from collections.abc import Sequence
from typing import Any

from asr_sr_bench.errors import require
from asr_sr_bench.experiment.config import Options, merge_options, nested, parse_yaml


def load_options(schema: type[Options], arguments: Sequence[str]) -> Options:
    """Raises `UserError` for an unknown option or a value of the wrong type."""
    return merge_options(schema, [_layer(argument) for argument in arguments])


def _layer(argument: str) -> dict[str, Any]:
    option, equals, text = argument.partition("=")
    require(equals, f'Expected option=value, got "{argument}". Lists have no spaces or are quoted; see --help.')
    require(not option.startswith("-"), f"Options have no dashes: write {argument.lstrip('-')}.")
    return nested(option, parse_yaml(text, option) if text.startswith("[") else None if text in ("", "null") else text)
