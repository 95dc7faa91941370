"""A config.json of ASDF or CrossASR++, as our options."""

from pathlib import Path
from typing import Any

from asr_sr_bench.errors import UserError, require
from asr_sr_bench.plugins.components import unknown

_OPTIONS = {
    "tts": "tts",
    "asrs": "models",
    "output_dir": "out",
    "corpus_fpath": "texts",
    "seed": "seed",
    "mutator": "mutator",
    "num_iteration": "asdf.iterations",
    "time_budget": "asdf.time_budget",
    "text_batch_size": "asdf.batch_size",
    "estimator": "asdf.estimator",
    "recompute": "asdf.recompute",
    "max_num_retry": "asdf.retries",
    "target_asr": "asdf.target",
}
_THEIR_DEFAULTS = {"mutator": "none", "asdf.iterations": "5", "asdf.time_budget": "3600", "asdf.needs_content": "false"}
_ONLY_THEIRS = _OPTIONS.keys() - _OPTIONS.values()


def translate(content: dict[str, Any], path: Path) -> dict[str, Any] | None:
    """Values by dotted option name, or None if the file is no config of ASDF or CrossASR++.

    Engines keep their names, so that the command line can still replace or define one that we lack.
    """
    if not content.keys() & _ONLY_THEIRS:
        return None
    for key, value in content.items():
        if key not in _OPTIONS:
            raise UserError(f"{path} is read as a config of ASDF or CrossASR++. {unknown('key', str(key), _OPTIONS)}")
        listed = value if key == "asrs" and isinstance(value, list) else [value]
        expected = "a list of names" if key == "asrs" else "a single value"
        require(not any(isinstance(item, list | dict) for item in listed), f'{path}: "{key}" must be {expected}.')
    given = {_OPTIONS[key]: _literal(value) for key, value in content.items() if value not in (None, "")}
    if given.get("asdf.batch_size") == "0":
        del given["asdf.batch_size"]
    if "texts" in given:
        require("out" in given, f'{path} has no "output_dir", to which "corpus_fpath" is relative. Add it.')
        given["texts"] = str(Path(given["out"], given["texts"]))
    if given.get("tts") == "google":
        given["voice.google.type"] = "gtts"
    return _THEIR_DEFAULTS | given


def _literal(value: Any) -> Any:
    """The value as text in which ${...} is no reference to an option, since their files have none."""
    return [_literal(item) for item in value] if isinstance(value, list) else str(value).replace("${", r"\${")
