"""The options under `generation`. Their defaults and meanings are in configs/generation.yaml."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from asr_sr_bench.commands.sections import Listed, Section, Share


class GenerationOptions(Section):
    skip: NonNegativeInt
    max_overlap: Share
    min_pesq: Annotated[float, Field(ge=1, lt=4.5)]
    sketch: bool
    second_opinion: str | None
    guide: str | None
    naturalness: Literal["auto", "utmos", "dnsmos"]
    embedding_model: str | None
    padding: Literal["silence", "published"]
    listening_sentences: NonNegativeInt
    ratings: Annotated[list[Path], Listed]
