"""The type and range of every option. Their defaults and meanings are in configs/*.yaml."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Share = Annotated[float, Field(ge=0, lt=1)]
Names = Annotated[list[str], Listed]
NamesOrAll = Annotated[Names, AfterValidator(lambda names: [] if names == ["all"] else names)]
Components = dict[str, dict[str, Any]]
Mode = Literal["non_adaptive", "adaptive", "transfer"]


class Section(BaseModel):
    """Unknown names are refused, and text is converted to each option's declared type."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=(), coerce_numbers_to_str=True
    )


class DataOptions(Section):
    root: Path | None
    columns: dict[str, str]
    speaker_level: PositiveInt | None
    trials: Path | None
    dev_trials: Path | None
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
    media: bool


class CommonOptions(Section):
    command: ClassVar[str]

    out: Path
    dry_run: bool
    trust_code: bool
    models: Names
    defenses: Names
    model: Components
    attack: Components
    defense: Components
    channel: Components
    language: str | None
    data: DataOptions
    trainer: dict[str, Any]
    wandb: WandbOptions

    def as_data(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


class TrainOptions(CommonOptions):
    command = "train"

    seed: NonNegativeInt
    epochs: PositiveInt | None
    batch_size: PositiveInt | None
    learning_rate: PositiveFloat | None
    schedule: Literal["one_cycle", "constant"]
    crop_seconds: Annotated[float, Field(gt=0, le=600)] | None
    splice: Annotated[int, Field(ge=1, le=100)] | None
    noise: NonNegativeFloat | None
    noise_floor: Annotated[float, Field(ge=0, le=1)]
    augment: str | None
    validate_every: PositiveInt
    speakers: PositiveInt | None
    adversarial: str | None
    adversarial_share: Annotated[float, Field(gt=0, le=1)]
    overfitting_guard: bool | None
    trades: NonNegativeFloat
    weight_average: Share
    awp: Share


class EnrollmentOptions(Section):
    speakers: PositiveInt | None
    names: NamesOrAll
    utterances: PositiveInt
    sessions: Literal["across", "within"]
    calibration_share: Share
    threshold: float | None
    far: Annotated[float, Field(gt=0, lt=1)] | None
    threshold_known: bool
    through_defense: bool
    sources: Literal["all", "enrolled", "imposters"]


class GenerationOptions(Section):
    skip: NonNegativeInt
    max_overlap: Share
    min_pesq: Annotated[float, Field(ge=1, lt=4.5)]
    sketch: bool | None
    gradients: bool | None
    second_opinion: str | None
    guide: str | None
    naturalness: Literal["auto", "utmos", "dnsmos"]
    embedding_model: str | None
    padding: Literal["silence", "published"]
    listening_sentences: NonNegativeInt
    ratings: Annotated[list[Path], Listed]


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


class CertificateOptions(Section):
    draws: Annotated[int, Field(ge=10, le=1_000_000)] | None
    alpha: Annotated[float, Field(gt=0, lt=0.5)]
    epsilon: Annotated[float, Field(ge=2**-15, le=2)]


class AuditOptions(Section):
    minutes: Annotated[float, Field(gt=0, le=10_000)] | None


class GateOptions(Section):
    baseline: Path | None
    succeeds: str | None
    tolerance: NonNegativeFloat
    require: Names


class BenchOptions(CommonOptions):
    command = "bench"

    seed: NonNegativeInt | Annotated[list[NonNegativeInt], Field(min_length=1, max_length=100)]
    task: str | None
    measures: Names
    batch_size: PositiveInt
    channels: Names
    channel_draws: Annotated[int, Field(ge=1, le=1000)] | None
    crafted_on: Names
    group_by: Names
    masking: bool
    certify: bool
    certificate: CertificateOptions
    audit: AuditOptions
    gate: GateOptions
    attacks: Names
    modes: Annotated[list[Mode], Listed]
    targeted: bool
    target: str
    wer_threshold: PositiveFloat
    limit: PositiveInt | None
    max_seconds: PositiveFloat | None
    cut_seconds: Annotated[float, Field(ge=0.5)] | None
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
    def seeds(self) -> list[int]:
        return list(dict.fromkeys(self.seed)) if isinstance(self.seed, list) else [self.seed]

    @property
    def wants_demo(self) -> bool:
        return self.names_no_work and not self.group_by

    @property
    def names_no_work(self) -> bool:
        named = self.data.root, self.models, self.texts, self.mutator, self.compare, self.save_workspace
        return not (any(named) or self.audit.minutes)
