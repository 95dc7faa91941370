"""Writing a trained model in the format that its original came in."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from asr_sr_bench.checkpoints.checkpoint import Checkpoint
from asr_sr_bench.checkpoints.fine_tuned import WEIGHTS, FineTuned
from asr_sr_bench.common.redaction import masked
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.models.adapters import Adapter
from asr_sr_bench.models.base import Access, Model, Recogniser, SpeakerModel
from asr_sr_bench.models.own_weights import network_of
from asr_sr_bench.plugins.components import builtins
from asr_sr_bench.session.models import CHECKPOINT, LoadedModel


def why_not_trainable(loaded: LoadedModel) -> str | None:
    """Why a model cannot be hardened or fine-tuned, as far as can be told without running it. None if it can be."""
    model = loaded.model
    if not isinstance(model, SpeakerModel | Recogniser):
        return "it is neither a speaker model nor a recogniser"
    if model.access < Access.GRADIENTS:
        return "it gives no gradients"
    if not (loaded.checkpoint or _writer(model) or _is_own_code(loaded)):
        return "its format is only read here, and not written. Give the PyTorch module that it was made from"
    return None if list(model.parameters()) else "it has no weights that gradients reach"


def export(model: Model, original: LoadedModel, heard: Sequence[Utterance], folder: Path) -> None:
    """Write `model`, which was trained from `original` on `heard`, as a folder that `models=` takes."""
    spec, writer = original.spec, _writer(model)
    own_code = not (original.checkpoint or writer) or bool(spec and spec.instance is not None)
    params = dict(spec.params) if spec else {}
    record = FineTuned(
        type=str(spec.type) if spec else None,
        params={name: value for name, value in params.items() if own_code or name != "source"},
        own_code=own_code,
        seen=original.seen | {u.digest: u.id for u in heard},
        sketches=original.hashes | {u.digest: u.spectral_hash for u in heard},
        speakers=sorted({*original.speakers, *(u.speaker for u in heard if u.speaker)}),
        original=original.name,
        original_options=masked(spec.options) if spec else {},
    )
    if original.checkpoint:
        assert isinstance(model, SpeakerModel)
        checkpoint = replace(original.checkpoint, model=model, seen=record.seen, hashes=record.sketches)
        record.save(folder, partial(_write_checkpoint, checkpoint))
    elif writer:
        record.save(folder, writer.save)
    else:
        record.save(folder, partial(_write_weights, model))


def _write_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    checkpoint.save(folder / CHECKPOINT)


def _write_weights(model: Model, folder: Path) -> None:
    with (folder / WEIGHTS).open("wb") as file:
        torch.save(network_of(model).cpu().state_dict(), file)


def _is_ours(thing: object) -> bool:
    return type(thing).__module__.startswith("asr_sr_bench.")


def _writer(model: Model) -> Any:
    """The class of ours that read the model's files and can `save` them again, if there is one."""
    reader = model.f if isinstance(model, Adapter) else model
    return reader if _is_ours(reader) and hasattr(reader, "save") else None


def _is_own_code(loaded: LoadedModel) -> bool:
    if isinstance(loaded.model, Adapter):
        return not _is_ours(loaded.model.f)
    return loaded.spec is not None and loaded.spec.type not in builtins("model")
