"""The self-contained model checkpoint. It holds tensors and plain data only, and is read with `weights_only`."""

import hashlib
import io
import logging
import pickle
import re
import weakref
import zipfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import nn

from asr_sr_bench.checkpoints import omitted
from asr_sr_bench.common.files import is_file, write_bytes
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.common.redaction import masked
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.models.base import SpeakerModel, fingerprint
from asr_sr_bench.plugins.components import Kind, Spec, builtins, specs

FORMAT = 2
"""Format 2 adds the defenses' weights and the files that parts are built from. Both formats are read."""

_MARK = "asr_sr_bench_format"
_SECRET_PARAMETER = re.compile(r"(?<![a-z])(?:(?:api)?key|token|secret|password|credential)s?(?![a-z])", re.IGNORECASE)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    """A trained speaker model, with all that is needed to build it again.

    Attributes:
        defenses: those it was trained with, which are part of the model.
        seen: the ids of the utterances that trained or chose it, by the digest of their audio.
        hashes: their spectral hashes, by the same digests, stored as `sketches`. Older checkpoints have none.
        layers: `defenses`, built and with their weights.
        files: what `named_files` gave when the parts were built.
    """

    model: SpeakerModel
    spec: Spec
    defenses: tuple[Spec, ...] = ()
    seen: dict[str, str] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)
    layers: tuple[Defense, ...] = ()
    files: dict[str, bytes] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        files = {name: torch.tensor(np.frombuffer(data, np.uint8)) for name, data in self.files.items()}
        content = {
            _MARK: FORMAT,
            "model": _describe(self.spec),
            "speakers": list(self.model.speakers),
            "defenses": [_describe(spec) for spec in self.defenses],
            "seen": self.seen,
            "sketches": self.hashes,
            "state_dict": {name: tensor.cpu() for name, tensor in self.model.state_dict().items()},
            "defense_states": [layer.state_dict() for layer in self.layers],
            "files": files,
        }
        buffer = io.BytesIO()  # torch would report a full disk as an obscure RuntimeError
        torch.save(content, buffer)
        write_bytes(path, buffer.getbuffer())


def weights_digest(layers: Sequence[Defense], files: Mapping[str, bytes]) -> str:
    """Identifies the defenses' weights and the contents of `files`. Empty if there are none."""
    weights = [fingerprint(layer) for layer in layers if layer.state_dict()]
    contents = [hashlib.blake2b(data).hexdigest() for data in files.values()]
    return digest(weights, contents) if weights or contents else ""


def named_files(parts: Sequence[Spec]) -> dict[str, bytes]:
    """The files that parameters of the user's own classes name, by option. What looks like a secret is left out."""
    files = {}
    for spec in parts:
        if spec.type in builtins(spec.kind):
            continue
        for key, value in spec.params.items():
            if is_file(value) and not _SECRET_PARAMETER.search(key):
                files[f"{spec.kind}.{spec.name}.{key}"] = Path(value).read_bytes()
    return {option: data for option, data in files.items() if not _holds_secret(data[:4096])}


def _holds_secret(head: bytes) -> bool:
    return head.isascii() and masked(head.decode()) != head.decode()


def is_whole(path: Path) -> bool:
    """Whether a file that `torch.save` wrote is complete, and matches its checksums. `torch.load` ignores those."""
    content = io.BytesIO(path.read_bytes())
    try:
        with zipfile.ZipFile(content) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, EOFError, RuntimeError, ValueError):
        return False


def load_checkpoint(path: Path, trusted: Collection[str] = (), trust_code: bool = False) -> Checkpoint | None:
    """The checkpoint in `path`, or None if that is some other PyTorch file.

    A class that is not built in is imported only if it is among `trusted` ("module:Class"), or with `trust_code`.
    """
    content = _read(path)
    if content is None:
        return None

    def spec(kind: Kind, entry: dict[str, Any]) -> Spec:
        require(
            entry["type"] in builtins(kind) or entry["type"] in trusted or trust_code,
            f'{path} names the class "{entry["type"]}", and importing it runs its code. If you trust it, add '
            f"{kind}.{entry['name']}.type={entry['type']} or trust_code=true.",
        )
        params = omitted.OF_MODELS.get(entry["type"], {}) | entry["params"]
        return specs(kind, entry["name"], {"type": entry["type"], **params})[0]

    model_spec = spec("model", content["model"])
    defenses = tuple(spec("defense", entry) for entry in content["defenses"])
    files = {option: data.numpy().tobytes() for option, data in content.get("files", {}).items()}
    model = _build(path, model_spec, files, speakers=content["speakers"])
    _load_weights(path, model_spec, model, content["state_dict"])
    layers = tuple(_build(path, defense, files) for defense in defenses)
    for index, (defense, layer) in enumerate(zip(defenses, layers, strict=True)):
        if "defense_states" in content:
            _load_weights(path, defense, layer, content["defense_states"][index])
        elif layer.state_dict():
            _log.warning(
                '%s holds no weights for its defense "%s", which therefore has those that its constructor gives it '
                "today. Train again in another folder to have them trained and stored.",
                path,
                defense.name,
            )
    return Checkpoint(model, model_spec, defenses, content["seen"], content.get("sketches", {}), layers, files)


def _read(path: Path) -> dict[str, Any] | None:
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise UserError(f"{path} is not a checkpoint of tensors and plain data, so it was not loaded.") from None
    except (RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
        raise UserError(f"{path} is damaged, or is not a checkpoint ({type(error).__name__}).") from None
    if not isinstance(content, dict) or _MARK not in content:
        require(
            not isinstance(content, dict) or "optimizer_states" not in content,
            f"{path} is a training state, kept for resuming. Use the model.ckpt that train.py leaves when it ends.",
        )
        return None
    require(
        content[_MARK] <= FORMAT,
        f"{path} has checkpoint format {content[_MARK]}, but this release reads up to {FORMAT}. Upgrade asr-sr-bench.",
    )
    require(is_whole(path), f"{path} is damaged: it fails its checksums. Copy it again, or repeat its training.")
    return content


def _build(path: Path, spec: Spec, files: Mapping[str, bytes], **ours: Any) -> Any:
    """In evaluation mode. Its constructor gets temporary copies of the stored files, which last as long as it does."""
    stored = {key: files[option] for key, option in zip(spec.params, spec.options, strict=True) if option in files}
    params, folders = dict(spec.params), []
    for key, data in stored.items():
        folders.append(TemporaryDirectory())
        copy = Path(folders[-1].name, Path(params[key]).name)
        copy.write_bytes(data)
        params[key] = copy if isinstance(params[key], Path) else str(copy)
    try:
        part = replace(spec, params=params).build(**ours)
    except OSError as error:
        raise UserError(
            f'The {spec.kind} "{spec.name}" of {path} cannot be built: {error}. Put that file back, or train again '
            "with a parameter that names it, so that the checkpoint holds it."
        ) from None
    for folder in folders:
        weakref.finalize(part, folder.cleanup)
    return part.eval()


def _load_weights(path: Path, spec: Spec, part: nn.Module, weights: Mapping[str, Any]) -> None:
    try:
        part.load_state_dict(weights)
    except RuntimeError as error:
        raise UserError(f"The weights in {path} do not fit {spec.type}: {error}") from None


def _describe(spec: Spec) -> dict[str, Any]:
    params = {key: str(value) if isinstance(value, Path) else value for key, value in spec.params.items()}
    return {"name": spec.name, "type": str(spec.type), "params": params}
