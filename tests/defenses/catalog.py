"""Defenses built as a run builds them, from their YAML files."""

import pkgutil
from pathlib import Path

import yaml

FOLDER = Path(__file__).parents[2] / "configs" / "defense"
SIGNAL = ["at", "as", "ms", "ds", "lpf", "bpf"]
CODECS = ["opus", "speex", "amr", "aac_v", "aac_c", "mp3_v", "mp3_c"]
COMPRESSIONS = [f"fc_{stage}_{method}" for stage in "odcf" for method in ("k", "wk")]


def build(name, **parameters):
    config = yaml.safe_load((FOLDER / f"{name}.yaml").read_text())
    return pkgutil.resolve_name(config.pop("type"))(**config | parameters)
