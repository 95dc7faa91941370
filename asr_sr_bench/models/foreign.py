"""Speaker models that other programs made, recognised by their files."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from asr_sr_bench.errors import UserError, require
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.models.formats.hub import HUB_NAME
from asr_sr_bench.models.formats.kaldi import MODEL_FILES, find, open_kaldi
from asr_sr_bench.models.formats.speakerguard import XVECTOR_FILE, open_speakerguard
from asr_sr_bench.models.formats.speechbrain import HYPERPARAMS, open_speechbrain


def open_foreign(source: str, *, trust_code: bool = False, **params: Any) -> SpeakerModel:
    """A Kaldi folder, a SpeakerGuard checkpoint or folder, or a SpeechBrain folder or hub name, in evaluation mode.

    `params` are those of the matching config. Only with `trust_code` may a SpeechBrain model run code of its choice.
    """
    load = _loader(source)
    known = [name for name in inspect.signature(load).parameters if name != "source"]
    for name in params:
        require(name in known, f'the model "{source}" has no parameter "{name}". It has: {", ".join(known)}.')
    if load is open_speechbrain:
        return open_speechbrain(source, trust_code)
    return load(source, **params)


def _loader(source: str) -> Callable[..., SpeakerModel]:
    path = Path(source).expanduser()
    if path.is_file():
        return open_speakerguard
    if not path.is_dir():
        # A mistyped path to a local file is not worth a request to the hub.
        local = path.parent.is_dir() or path.suffix in (".ckpt", ".pt")
        require(HUB_NAME.fullmatch(source) and not local, f"the model {source} does not exist. Check the path.")
        return open_speechbrain
    if (path / HYPERPARAMS).is_file():
        return open_speechbrain
    kaldi, speakerguard = find(path, *MODEL_FILES), find(path, XVECTOR_FILE)
    require(not (kaldi and speakerguard), f"{path} holds both {kaldi} and {speakerguard}. Give one model's folder.")
    if kaldi or speakerguard:
        return open_kaldi if kaldi else open_speakerguard
    raise UserError(
        f"{path} holds no model: expected Kaldi's final.ie or final.raw, SpeakerGuard's final_ie.txt or "
        f"{XVECTOR_FILE}, or SpeechBrain's {HYPERPARAMS}. For a checkpoint, give the file itself."
    )
