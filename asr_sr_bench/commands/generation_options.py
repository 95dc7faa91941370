"""The options under `generation`. Their defaults and meanings are in configs/generation.yaml."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt

from asr_sr_bench.commands.sections import Section, Share


class GenerationOptions(Section):
    skip: NonNegativeInt
    max_overlap: Share
    min_pesq: Annotated[float, Field(ge=1, lt=4.5)]
    sketch: bool
    second_opinion: str | None
    naturalness: Literal["auto", "utmos", "dnsmos"]
    embedding_model: str | None
    padding: Literal["silence", "published"]
    listening_sentences: NonNegativeInt
    ratings: Annotated[list[Path], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
