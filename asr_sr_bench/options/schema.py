"""The options of the two commands. --help and docs/options.md are made from these declarations."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from asr_sr_bench.options.groups import (
    AsdfOptions,
    AuditOptions,
    CertificateOptions,
    DataOptions,
    EnrollmentOptions,
    GateOptions,
    GenerationOptions,
    GuardOptions,
    SpoofingOptions,
    WandbOptions,
)
from asr_sr_bench.options.section import Components, Modes, Names, Paths, Section, Seeds, Share, option


class CommonOptions(Section):
    """The options of both commands. Each declares `out`, `models` and `defenses` with its own default and meaning."""

    command: ClassVar[str]

    out: Path
    models: Names
    defenses: Names
    dry_run: bool = option(False, "check everything, list the work, and stop")
    trust_code: bool = option(False, "import classes that a checkpoint or a SpeechBrain folder names")
    model: Components = option({}, "models' parameters, as in model.whisper.source=openai/whisper-small")
    attack: Components = option({}, "attacks' parameters, as in attack.pgd.steps=50")
    defense: Components = option({}, "defenses' parameters, as in defense.mine.type=my_package.filters:Gate")
    channel: Components = option({}, "channels' parameters, as in channel.noise.snr_db=10")
    language: str | None = option(None, "the code of the spoken language; by default the corpus's, the model's, or en")
    data: DataOptions = option(DataOptions(), "the corpus and its lists")
    trainer: dict[str, Any] = option({"accelerator": "auto", "devices": "1"}, "any argument of Lightning's Trainer")
    wandb: WandbOptions = option(WandbOptions(), "logging to Weights & Biases")


class TrainOptions(CommonOptions):
    command = "train"

    out: Path = option(Path("runs/train"), "the output folder, in which the same command resumes")
    models: Names = option(["audionet"], "one speaker model to train, or a pretrained model to fine-tune or harden")
    teacher: bool = option(
        False, "learn without labels from a frozen copy, as preset=harden does. The model then sets the defaults"
    )
    guard: GuardOptions = option(GuardOptions(), "the check of a training that starts from a pretrained model")
    minutes: PositiveFloat | None = option(None, "a time limit, the guard included, to which the schedule is shortened")
    defenses: Names = option([], "defenses that become part of the model (AdvT+X)")
    adversarial: str | None = option(
        None, "the attack that makes training examples (AdvT): fgsm, pgd, pgd_fast or none"
    )
    adversarial_share: float = option(0.5, "the share of each batch that is attacked, rounded up", gt=0, le=1)
    overfitting_guard: bool | None = option(
        None, "stop once accuracy under PGD-10 falls by 20 points; by default on for attacks of 1 or 2 steps"
    )
    trades: NonNegativeFloat = option(
        0.0, "the weight of the divergence between clean and attacked scores, which replaces AdvT's loss"
    )
    weight_average: Share = option(0.0, "the decay of a moving average of the weights, such as 0.995; 0 for none")
    awp: Share = option(
        0.0, "the size of adversarial weight perturbation, as a share of each matrix's norm, such as 0.005"
    )
    noise_floor: float = option(
        0.0, "hide from the model whatever lies under white noise of this standard deviation", ge=0, le=1
    )
    epochs: PositiveInt | None = option(
        None, "the number of epochs; by default 30, or 2 for a recogniser. With a teacher, an epoch is 50 steps"
    )
    batch_size: PositiveInt | None = option(
        None, "the clips in each device's batch; by default 32, or 4 for a recogniser"
    )
    learning_rate: PositiveFloat | None = option(
        None, "the peak learning rate; by default 0.003, or 0.00001 for a recogniser"
    )
    schedule: Literal["one_cycle", "constant"] = option(
        "one_cycle", "the learning rate's schedule: one_cycle or constant"
    )
    crop_seconds: float | None = option(
        None,
        "the length of a training clip; by default 2, or whole utterances for a recogniser",
        gt=0,
        le=600,
    )
    splice: int | None = option(None, "make each crop from this many pieces of its speaker's utterances", ge=1, le=100)
    noise: NonNegativeFloat | None = option(
        None,
        "add a copy of each clean clip with uniform noise up to this; by default 0.002, or 0 for a recogniser or "
        "with a teacher",
    )
    augment: str | list[str] | None = option(
        None,
        "channels or waveform defenses that degrade a copy of each clip in place of `noise`, as in room+noise or "
        "any_codec; each copy meets one entry of a list",
    )
    validate_every: PositiveInt = option(5, "the epochs between validations, whose best weights are kept")
    speakers: PositiveInt | None = option(
        None,
        "how many speakers to train on; by default all for a classifier, half for a model that enrolls, and 4 in 5 "
        "for a pretrained one",
    )
    seed: NonNegativeInt = option(0, "the seed of every random draw")


class BenchOptions(CommonOptions):
    command = "bench"

    out: Path = option(
        Path("runs/bench"), "the output folder, in which the same command resumes and a larger grid adds its cells"
    )
    models: Names = option(
        [], "the models' names, checkpoints or Kaldi folders; without these or data.root, a demonstration runs"
    )
    task: str | None = option(
        None,
        "the task: csi_ne, csi_e, sv, osi, trials, spoof, asr, hallucination or module:Class; by default the model's",
    )
    measures: Names = option([], "your own measures, each as module:name")
    key_terms: Path | None = option(None, "a file of words and phrases, one a line, whose errors are counted apart")
    attacks: Names = option(["fgsm", "pgd"], "the attacks to run, or none")
    defenses: Names = option(["none"], "the defenses to test; a+b runs both in sequence, and a/b averages their scores")
    modes: Modes = option(
        ["non_adaptive", "adaptive"],
        "non_adaptive attacks the bare system, `adaptive` the defended one behind the channel, "
        "and `transfer` the models of crafted_on",
    )
    crafted_on: Names = option([], "other models to craft on, with no query to the target; a+b is an ensemble")
    channels: Names = option(["none"], "the conditions that the audio crosses; a+b runs both in sequence")
    channel_draws: int | None = option(
        None, "how often each clip crosses a random channel; by default 20 under an attack, else 1", ge=1, le=1000
    )
    group_by: Names = option(
        [], "break results down in groups.csv by speaker, duration, gender or any column of the manifest"
    )
    masking: bool = option(False, "measure how far any attack's noise rises above the masking threshold")
    perceptual_clips: PositiveInt | None = option(
        64, "how many of each attack's clips, chosen at random, get PESQ and STOI; null for all"
    )
    certify: bool = option(False, "prove each decision of a system that has the defense `smooth`")
    certificate: CertificateOptions = option(CertificateOptions(), "how certify=true proves decisions")
    targeted: bool = option(False, "make attacks aim for `target`, and not just for any error")
    target: str = option("random", "the speaker to aim for: random, simplest or hardest; for a recogniser, the text")
    wer_threshold: PositiveFloat = option(
        0.5, "the WER that an untargeted attack must reach, by adding errors, to succeed"
    )
    limit: PositiveInt | None = option(
        None, "how many utterances to test, spread evenly over speakers; behind a threshold, half are imposters'"
    )
    max_seconds: PositiveFloat | None = option(None, "test only utterances of at most this length")
    cut_seconds: float | None = option(None, "test a speaker model on only this much of each clip's start", ge=0.5)
    test_on: Literal["unseen", "test_split"] = option(
        "unseen", "`unseen` tests all that no model trained on, and test_split only the seeded test share"
    )
    batch_size: PositiveInt | None = option(
        None, "how many utterances are attacked together; by default 8 on a CPU and 32 on a GPU"
    )
    max_queries: PositiveInt | None = option(
        None, "the most queries that an attack or generator may spend on an utterance"
    )
    exact_gradients: bool = option(
        False, "keep searches from skipping Whisper's padding or using bfloat16; verdicts are always exact"
    )
    judge_draws: PositiveInt = option(10, "how often a randomized system is judged on each clip")
    save_audio: bool = option(True, "save the adversarial audio")
    save_report: bool = option(True, "write report.html with its figures and tables")
    enrollment: EnrollmentOptions = option(
        EnrollmentOptions(), "enrollment and thresholds in csi_e, sv, osi and trials"
    )
    audit: AuditOptions = option(AuditOptions(), "the size of an audit, as in preset=audit")
    gate: GateOptions = option(GateOptions(), "a gate, whose failure exits with status 3")
    texts: Path | None = option(None, "a file of sentences, one a line, from which to generate tests for recognisers")
    tts: str = option("piper", "the voice that speaks `texts`")
    voice: Components = option({}, "voices' parameters, as in voice.piper.source=FILE")
    spoofing: SpoofingOptions = option(SpoofingOptions(), "countermeasures, spoofed trials and score files")
    generation: GenerationOptions = option(GenerationOptions(), "tests that are generated from `texts`")
    mutator: str | None = option(
        None, "run ASDF with this transformation: homophone, augmenter, deletion, plurality, tense, all or none"
    )
    asdf: AsdfOptions = option(AsdfOptions(), "a run of ASDF, which `mutator` starts")
    export: Path | None = option(None, "only write the test audio of every condition to this folder, for a vendor")
    compare: Paths = option([], "run folders to set side by side in one report in `out`, with nothing run")
    save_workspace: bool = option(False, "only save a ready W&B workspace for wandb.entity and wandb.project")
    seed: Seeds = option(0, "the seed of every random draw; a grid also takes a list")

    @property
    def seeds(self) -> list[int]:
        return list(dict.fromkeys(self.seed)) if isinstance(self.seed, list) else [self.seed]

    @property
    def wants_demo(self) -> bool:
        return self.names_no_work and not (self.group_by or self.key_terms)

    @property
    def names_no_work(self) -> bool:
        named = self.data.root, self.models, self.texts, self.mutator, self.compare, self.save_workspace
        return not (any(named) or self.data.scores or self.export or self.audit.minutes)
