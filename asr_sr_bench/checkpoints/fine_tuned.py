"""A fine-tuned recogniser's folder: transformers' files, and our record of what it is and of what it has heard."""

import shutil
from pathlib import Path
from typing import Any, Self

import pydantic

from asr_sr_bench.checkpoints import omitted
from asr_sr_bench.common.files import is_file, write_text
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.plugins.components import Spec, specs

FOLDER, RECORD, FORMAT = "model", "asr_sr_bench.json", 1
TYPES = ("whisper", "wav2vec2")


class FineTuned(pydantic.BaseModel):
    """Our record in a fine-tuned recogniser's folder. Its fields are the file's keys.

    Attributes:
        params: those of its `type`, apart from the source.
        seen: as in a `Checkpoint`.
        sketches: the spectral hashes of the same utterances.
    """

    format: int = FORMAT
    type: str
    params: dict[str, Any]
    seen: dict[str, str]
    sketches: dict[str, str]

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        if not is_file(folder / RECORD):
            return None
        try:
            record = cls.model_validate_json((folder / RECORD).read_bytes())
        except pydantic.ValidationError:
            raise UserError(f"{folder / RECORD} is damaged. Copy it again, or repeat its training.") from None
        require(record.format <= FORMAT, f"{folder} is of a later release. Upgrade asr-sr-bench.")
        require(record.type in TYPES, f'{folder / RECORD} names the unknown type "{record.type}".')
        return record

    def spec(self, folder: Path) -> Spec:
        params = omitted.OF_MODELS.get(self.type, {}) | self.params
        return specs("model", self.type, params | {"source": str(folder)})[0]

    def save(self, model: Any, folder: Path) -> None:
        """The folder appears whole or not at all."""
        partial = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        model.save(partial)
        write_text(partial / RECORD, self.model_dump_json())
        partial.rename(folder)
