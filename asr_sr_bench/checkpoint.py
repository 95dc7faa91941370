"""The self-contained model checkpoint. It holds tensors and plain data only, and is read with `weights_only`."""

import io
import pickle
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from asr_sr_bench.components import Kind, Spec, builtins, specs
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.files import atomic
from asr_sr_bench.models.base import SpeakerModel

FORMAT = 1
_MARK = "asr_sr_bench_format"


@dataclass(frozen=True)
class Checkpoint:
    """Attributes:
    defenses: those it was trained with, which are part of the model.
    seen: the ids of the utterances that trained or chose it, by the digest of their audio.
    """

    model: SpeakerModel
    spec: Spec
    defenses: tuple[Spec, ...] = ()
    seen: dict[str, str] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        content = {
            _MARK: FORMAT,
            "model": _describe(self.spec),
            "speakers": list(self.model.speakers),
            "defenses": [_describe(spec) for spec in self.defenses],
            "seen": self.seen,
            "state_dict": {name: tensor.cpu() for name, tensor in self.model.state_dict().items()},
        }
        buffer = io.BytesIO()  # torch would report a full disk as an obscure RuntimeError
        torch.save(content, buffer)
        with atomic(path) as partial:
            partial.write_bytes(buffer.getbuffer())


def load_checkpoint(path: Path, trusted: Collection[str] = (), trust_code: bool = False) -> Checkpoint | None:
    """The checkpoint in `path`, or None if that is some other PyTorch file.

    A class that is not built in is imported only if it is among `trusted` ("module:Class"), or with `trust_code`.
    """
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

    def spec(kind: Kind, entry: dict[str, Any]) -> Spec:
        require(
            entry["type"] in builtins(kind) or entry["type"] in trusted or trust_code,
            f'{path} names the class "{entry["type"]}", and importing it runs its code. If you trust it, add '
            f"{kind}.{entry['name']}.type={entry['type']} or trust_code=true.",
        )
        return specs(kind, entry["name"], {"type": entry["type"], **entry["params"]})[0]

    model_spec = spec("model", content["model"])
    defenses = tuple(spec("defense", entry) for entry in content["defenses"])
    model = model_spec.build(speakers=content["speakers"])
    try:
        model.load_state_dict(content["state_dict"])
    except RuntimeError as error:
        raise UserError(f"The weights in {path} do not fit {model_spec.type}: {error}") from None
    return Checkpoint(model.eval(), model_spec, defenses, content["seen"])


def _describe(spec: Spec) -> dict[str, Any]:
    return {"name": spec.name, "type": spec.type, "params": spec.params}
