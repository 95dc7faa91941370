"""A pretrained SpeechBrain speaker encoder, from a folder or Hugging Face, built from known classes only."""

import pkgutil
import re
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import Tensor, nn

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.models.ecapa import SpeechBrainEncoder
from asr_sr_bench.models.formats.hub import HUB_NAME, fetching
from asr_sr_bench.models.formats.weights import load_weights, read_weights

HYPERPARAMS = "hyperparams.yaml"
_WEIGHTS = "embedding_model.ckpt"
_PLACE_OF_WEIGHTS = re.compile(r"^[ \t]+embedding_model:.*\.ckpt.*\n?", re.MULTILINE)
_PARTS = ("compute_features", "mean_var_norm", "embedding_model")
_BUILT = {
    "speechbrain.lobes.features.Fbank",
    "speechbrain.lobes.features.MFCC",
    "speechbrain.processing.features.InputNormalization",
    "speechbrain.lobes.models.ECAPA_TDNN.ECAPA_TDNN",
    "speechbrain.lobes.models.Xvector.Xvector",
    "speechbrain.lobes.models.ResNet.ResNet",
    *(f"torch.nn.{name}" for name in ("ReLU", "LeakyReLU", "GELU", "SiLU", "Tanh")),
}
_PASSED_OVER = {
    "speechbrain.dataio.encoder.CategoricalEncoder",
    "speechbrain.utils.parameter_transfer.Pretrainer",
    *(f"speechbrain.lobes.models.{name}.Classifier" for name in ("ECAPA_TDNN", "Xvector", "ResNet")),
}
"""Usual in these files, and never built."""
_OPT_IN = "Give trust_code=true if you trust its author: it can then run any code."


class _Opened(SpeechBrainEncoder):
    """An encoder that was read from SpeechBrain's files, which lie in `folder`."""

    folder: Path

    def save(self, folder: Path) -> None:
        """As `from_hparams(source=folder)` loads it, with the files of the parts that are not trained here.

        A published hyperparams.yaml names its own repository as the place of the weights, so that line is left out.
        """
        for path in self.folder.iterdir():
            if path.suffix in (".ckpt", ".txt") and path.is_file() and path.name != _WEIGHTS:
                shutil.copyfile(path, folder / path.name)
        (folder / HYPERPARAMS).write_text(_PLACE_OF_WEIGHTS.sub("", self.settings), encoding="utf-8")
        with (folder / _WEIGHTS).open("wb") as file:
            torch.save(self.network.state_dict(), file)


def open_speechbrain(source: str | None = None, trust_code: bool = False) -> SpeechBrainEncoder:
    """The encoder of hyperparams.yaml with the weights in embedding_model.ckpt. It scores by cosine."""
    path = _file(source or "", HYPERPARAMS)
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        features, normalisation, network = _trusted(text) if trust_code else _Builder(path, text).parts()
    except UserError:
        raise
    except Exception as error:  # the constructors that the file names can raise anything
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise UserError(f"{path} does not describe {', '.join(_PARTS)}. {reason}") from error
    require(
        getattr(normalisation, "norm_type", None) == "sentence",
        f"{path}: mean_var_norm must have norm_type: sentence, the only kind that depends on the utterance alone.",
    )
    require(not list(features.parameters()), f"{path}: compute_features has trained weights, which is not supported.")
    rates = {getattr(layer, "sample_rate", SAMPLE_RATE) for layer in features.modules()} - {SAMPLE_RATE}
    require(not rates, f"{path} is for audio at {min(rates, default=0)} Hz, but only {SAMPLE_RATE} Hz is supported.")
    weights = _file(source or "", _WEIGHTS)
    load_weights(network, read_weights(weights), weights)
    for layer in network.modules():
        if hasattr(layer, "_get_gauss_noise"):
            layer._get_gauss_noise = _mean_pooling_noise
    model = _Opened()
    model.assemble(features, normalisation, network)
    model.settings, model.folder = text, path.parent
    return model.eval()


def _mean_pooling_noise(shape: torch.Size, device: torch.device) -> Tensor:
    """SpeechBrain's statistics pooling adds 1e-5 to 9e-5 from the global generator. This is the middle of that."""
    return torch.full(shape, 5e-5, device=device)


def _file(source: str, name: str) -> Path:
    folder = Path(source).expanduser()
    if source and folder.is_dir():
        require((folder / name).is_file(), f"{folder} holds no {name}. Give the folder of a SpeechBrain speaker model.")
        return folder / name
    require(
        HUB_NAME.fullmatch(source), f'a SpeechBrain model\'s source must be a folder or owner/name, not "{source}".'
    )
    from huggingface_hub import hf_hub_download

    with fetching(source):
        return Path(hf_hub_download(source, name))


def _trusted(text: str) -> list[Any]:
    from hyperpyyaml import load_hyperpyyaml

    objects = load_hyperpyyaml(text)
    return [objects[part] for part in _PARTS]


class _Builder:
    """Reads the plain part of HyperPyYAML without that library, whose references and tags can reach any code."""

    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        for event in yaml.parse(text, yaml.SafeLoader):
            tag = getattr(event, "tag", None) or "!ref"
            kind, _, name = tag.partition(":")
            known = tag == "!ref" or (kind in ("!new", "!name") and name in _BUILT | _PASSED_OVER)
            require(known, f"{path} names {tag}, which is not among the known speaker-model classes. {_OPT_IN}")
        self._nodes = {key.value: node for key, node in yaml.compose(text, yaml.SafeLoader).value}
        self._built: dict[int, Any] = {}

    def parts(self) -> list[nn.Module]:
        parts = [self._value(self._nodes[part]) for part in _PARTS]
        require(all(isinstance(part, nn.Module) for part in parts), f"{self._path}: {_PARTS} must all be layers.")
        return parts

    def _value(self, node: yaml.Node) -> Any:
        if id(node) not in self._built:
            self._built[id(node)] = self._build(node)
        return self._built[id(node)]

    def _build(self, node: yaml.Node) -> Any:
        if node.tag == "!ref":
            require(re.fullmatch(r"<\w+>", node.value), f"{self._path} computes with !ref {node.value}. {_OPT_IN}")
            return self._value(self._nodes[node.value[1:-1]])
        positional = [self._value(item) for item in node.value] if isinstance(node, yaml.SequenceNode) else []
        named = {key.value: self._value(item) for key, item in node.value} if isinstance(node, yaml.MappingNode) else {}
        kind, _, name = node.tag.partition(":")
        if kind in ("!new", "!name"):
            require(name in _BUILT, f"{self._path} builds its encoder from {name}. {_OPT_IN}")
            make = partial(pkgutil.resolve_name(":".join(name.rsplit(".", 1))), *positional, **named)
            return make() if kind == "!new" else make
        if isinstance(node, yaml.ScalarNode):
            return yaml.SafeLoader("").construct_object(node)
        return named if isinstance(node, yaml.MappingNode) else positional
