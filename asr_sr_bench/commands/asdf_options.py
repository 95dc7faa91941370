"""The options under `asdf`. Their defaults and meanings are in configs/asdf.yaml."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from asr_sr_bench.commands.sections import Section

TRANSFORMATIONS = ("homophone", "augmenter", "deletion", "plurality", "tense")


class AsdfOptions(Section):
    iterations: Annotated[int, Field(ge=1, le=1000)]
    time_budget: PositiveFloat | None
    batch_size: PositiveInt | None
    estimator: str | None
    retries: Annotated[int, Field(ge=0, le=100)]
    target: str | None
    recompute: bool
    needs_content: bool
    language_model: str
    examples: Path | None
