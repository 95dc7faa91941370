"""The folder of a fine-tuned or hardened model: its files in the original's format, and our record of what it is."""

import shutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Self

import pydantic

from asr_sr_bench.checkpoints import omitted
from asr_sr_bench.common.files import is_file, write_text
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.plugins.components import Spec, specs

FOLDER, RECORD, FORMAT = "model", "asr_sr_bench.json", 2
GUARD_REPORT = "guard.json"
"""Beside the folder, and also where the guard allowed none."""
WEIGHTS = "weights.pt"
"""The `state_dict` of a user's own module."""
_READ_FOLDERS = ("whisper", "wav2vec2", "resemblyzer", "speechbrain", "embedder")
_WRAP_CODE = ("embedder", "classifier")


class FineTuned(pydantic.BaseModel):
    """Our record in the folder. Its fields are the file's keys. For example, `FineTuned.find(Path("runs/hard/model"))`.

    Attributes:
        type: None for a model that is known by its files, as a checkpoint of ours is.
        params: those of its `type`.
        own_code: whether the model is a user's code, built as the original was and then given `WEIGHTS`.
            Otherwise its source is the folder.
        seen: as in a `Checkpoint`.
        sketches: the spectral hashes of the same utterances.
        speakers: those of the same utterances.
        original, original_options: the model that it was made from, as `models=` and `model.NAME.*` gave it.
    """

    format: int = FORMAT
    type: str | None
    params: dict[str, Any]
    own_code: bool = False
    seen: dict[str, str]
    sketches: dict[str, str]
    speakers: list[str] = []
    original: str | None = None
    original_options: dict[str, Any] = {}

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        if not is_file(folder / RECORD):
            return None
        try:
            record = cls.model_validate_json((folder / RECORD).read_bytes().removeprefix(b"\xef\xbb\xbf"))
        except pydantic.ValidationError:
            raise UserError(f"{folder / RECORD} is damaged. Copy it again, or repeat its training.") from None
        require(record.format <= FORMAT, f"{folder} is of a later release. Upgrade asr-sr-bench.")
        is_known = record.own_code or record.type in (None, *_READ_FOLDERS)
        require(is_known, f'{folder / RECORD} names the unknown type "{record.type}".')
        return record

    def spec(self, folder: Path, trusted: Collection[str] = (), trust_code: bool = False) -> Spec | None:
        """How to build it, if it has a type. A user's code is imported only if `trusted`, or with `trust_code`."""
        if self.type is None:
            return None
        if not self.own_code:
            params = omitted.OF_MODELS.get(self.type, {}) | self.params
            return specs("model", self.type, params | {"source": str(folder)})[0]
        code = str(self.params.get("source") if self.type in _WRAP_CODE else self.type)
        require(
            ":" in code,
            f"{folder} was made from an object in Python. Build that again, load the folder's weights into it as you "
            "did the original's, and pass it to asb.evaluate.",
        )
        require(
            trust_code or code in trusted,
            f'{folder} holds weights for "{code}", and importing that runs its code. If you trust it, add '
            "trust_code=true.",
        )
        return specs("model", "trained", {"type": self.type, **self.params})[0]

    def save(self, folder: Path, write_model: Callable[[Path], None]) -> None:
        """The folder appears whole or not at all."""
        partial = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        write_model(partial)
        write_text(partial / RECORD, self.model_dump_json())
        partial.rename(folder)
