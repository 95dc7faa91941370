"""The type and range of every option. Their defaults and meanings are in configs/{common,bench,train}.yaml."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from asr_sr_bench.commands.asdf_options import AsdfOptions
from asr_sr_bench.commands.generation_options import GenerationOptions
from asr_sr_bench.commands.sections import Listed, Section, Share

Names = Annotated[list[str], Listed]
Components = dict[str, dict[str, Any]]
Mode = Literal["non_adaptive", "adaptive"]


class DataOptions(Section):
    root: Path | None
    download: Names
    draw: Literal["spk10", "spk251"] | None
    skip_bad: bool
    seed: NonNegativeInt
    test_share: Share
    validation_share: Share
    workers: NonNegativeInt


class WandbOptions(Section):
    mode: Literal["auto", "online", "offline", "disabled"]
    project: str
    entity: str | None
    group: str | None
    name: str | None
    tags: Names


class CommonOptions(Section):
    out: Path
    seed: NonNegativeInt
    batch_size: PositiveInt
    dry_run: bool
    trust_code: bool
    models: Names
    defenses: Names
    model: Components
    attack: Components
    defense: Components
    data: DataOptions
    trainer: dict[str, Any]
    wandb: WandbOptions


class TrainOptions(CommonOptions):
    epochs: PositiveInt
    learning_rate: PositiveFloat
    schedule: Literal["one_cycle", "constant"]
    crop_seconds: Annotated[float, Field(gt=0, le=600)]
    noise: NonNegativeFloat
    augment: str | None
    validate_every: PositiveInt
    speakers: PositiveInt | None
    adversarial: str | None
    adversarial_share: Annotated[float, Field(gt=0, le=1)]


class EnrollmentOptions(Section):
    speakers: PositiveInt | None
    names: Names
    utterances: PositiveInt
    sessions: Literal["across", "within"]
    calibration_share: Share
    threshold: float | None
    threshold_known: bool
    through_defense: bool
    sources: Literal["all", "enrolled", "imposters"]


class BenchOptions(CommonOptions):
    task: Literal["csi_ne", "csi_e", "sv", "osi", "asr"] | None
    attacks: Names
    modes: Annotated[list[Mode], Listed]
    targeted: bool
    target: str
    wer_threshold: PositiveFloat
    limit: PositiveInt | None
    max_seconds: PositiveFloat | None
    test_on: Literal["unseen", "test_split"]
    max_queries: PositiveInt | None
    judge_draws: PositiveInt
    save_audio: bool
    save_report: bool
    enrollment: EnrollmentOptions
    texts: Path | None
    tts: str
    voice: Components
    generation: GenerationOptions
    mutator: str | None
    asdf: AsdfOptions
    compare: Annotated[list[Path], Listed]
    save_workspace: bool

    @property
    def wants_demo(self) -> bool:
        return not (self.data.root or self.models or self.texts or self.mutator or self.compare or self.save_workspace)
