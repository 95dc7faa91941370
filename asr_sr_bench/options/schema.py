"""Every option, with its type, its range, its default and its meaning. --help is made from this."""

import json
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
Paths = Annotated[list[Path], Listed]
Modes = Annotated[list[Literal["non_adaptive", "adaptive", "transfer"]], Listed]
Seeds = NonNegativeInt | Annotated[list[NonNegativeInt], Field(min_length=1, max_length=100)]
Components = dict[str, dict[str, Any]]


def option(default: Any, meaning: str = "", **limits: Any) -> Any:
    """A field with its line of help. `limits` are pydantic's, such as `le=100`."""
    return Field(default, description=meaning, **limits)


class Section(BaseModel):
    """Unknown names are refused, and text is converted to each option's declared type."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=(), coerce_numbers_to_str=True
    )

    @classmethod
    def help_lines(cls) -> list[str]:
        """Its options in the form of a config file, with a command's own ahead of those that both commands have.

        >>> AuditOptions.help_lines()
        ['minutes: null  # of work; setting it makes the run an audit, and raising it deepens one']
        """
        lines = []
        for name in dict.fromkeys([*cls.__annotations__, *cls.model_fields]):
            field = cls.model_fields[name]
            comment = f"  # {field.description}" if field.description else ""
            if isinstance(field.default, Section):
                lines += [f"{name}:{comment}", *(f"  {line}" for line in field.default.help_lines())]
            else:
                default = json.dumps(field.default, default=str).replace('"', "")
                lines.append(f"{name}: {default}{comment}")
        return lines

    def as_data(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


class DataOptions(Section):
    root: Path | None = option(None, "a corpus folder or a manifest file")
    columns: dict[str, str] = option({}, "a manifest's own names, as in data.columns.text=reference")
    speaker_level: PositiveInt | None = option(
        None, "which folder below data.root, from 1, is the speaker's; by default the first that can be"
    )
    trials: Path | None = option(None, "for task=trials: a list in VoxCeleb's or Kaldi's form; by default one is drawn")
    dev_trials: Path | None = option(None, "a list of other speakers' trials, which sets the threshold")
    enrollments: Paths = option([], "lists of each speaker's enrollment recordings; by default ASVspoof's own")
    scores: Path | None = option(None, "a verifier's or a countermeasure's score file, to be judged without audio")
    keys: Path | None = option(None, "the list that labels data.scores, if that has no labels")
    dev_scores: Path | None = option(None, "the same system's scores on other speakers, which set the thresholds")
    dev_keys: Path | None = option(None, "the list that labels data.dev_scores")
    download: Names = option([], "LibriSpeech subsets to fetch into data.root first, as in [dev-clean]")
    draw: Literal["spk10", "spk251"] | None = option(
        None, "spk10 or spk251: draw SEC4SR's sets from the LibriSpeech in data.root"
    )
    skip_bad: bool = option(False, "go on without unusable files, and list them in skipped.csv")
    seed: NonNegativeInt = option(0, "for splits, roles and the choice of test utterances")
    test_share: Share = 0.1
    validation_share: Share = 0.1
    workers: NonNegativeInt = option(0, "processes that read audio")


class WandbOptions(Section):
    mode: Literal["auto", "online", "offline", "disabled"] = option(
        "auto", "online if logged in, otherwise offline; or online, offline, disabled"
    )
    project: str = "asr-sr-bench"
    entity: str | None = None
    group: str | None = option(None, "by default a digest of the corpus's path; with media, its name")
    name: str | None = option(None, "by default a digest of `out`; with media, its name")
    tags: Names = option([])
    media: bool = option(False, "also log audio, transcripts, speakers' names and paths; by default only figures")


class GuardOptions(Section):
    enabled: bool = option(
        True, "hand over a pretrained model's training only if it gains, and clean audio is no worse"
    )
    tolerance: Share | None = option(
        None, "the rise of the clean error rate that is let through: 0.01 of EER; else 0.005, or 0.02 without labels"
    )
    share: float = option(0.2, "of the speakers that training would hear; they are set aside to judge by", gt=0, le=0.5)
    seconds: float = option(300.0, "of their audio to judge by, at most", gt=0, le=3600)


class CommonOptions(Section):
    """What both commands take. Each gives the first three its own default and meaning."""

    command: ClassVar[str]

    out: Path
    models: Names
    defenses: Names
    dry_run: bool = option(False, "check everything, list the work, and stop")
    trust_code: bool = option(False, "import classes that a checkpoint or a SpeechBrain folder names")
    model: Components = option({}, "parameters by name, as in model.whisper.source=openai/whisper-small")
    attack: Components = option({}, "as in attack.pgd.steps=50")
    defense: Components = option({}, "as in defense.mine.type=my_package.filters:Gate")
    channel: Components = option({}, "as in channel.noise.snr_db=10")
    language: str | None = option(None, "the code of the spoken language; by default the corpus's, the model's, or en")
    data: DataOptions = DataOptions()
    trainer: dict[str, Any] = option({"accelerator": "auto", "devices": "1"}, "any argument of Lightning's Trainer")
    wandb: WandbOptions = WandbOptions()


class TrainOptions(CommonOptions):
    command = "train"

    out: Path = option(Path("runs/train"), "the same command resumes in it")
    models: Names = option(["audionet"], "one speaker model to train, or a pretrained model to fine-tune or harden")
    teacher: bool = option(False, "learn from a frozen copy of the model, and need no labels; preset=harden sets it")
    guard: GuardOptions = option(GuardOptions(), "for a training that starts from a pretrained model")
    minutes: PositiveFloat | None = option(None, "at most; the schedule is shortened to fit, with the guard's time")
    defenses: Names = option([], "layers that become part of the model (AdvT+X)")
    adversarial: str | None = option(None, "fgsm, pgd or pgd_fast: the attack that makes training examples (AdvT)")
    adversarial_share: float = option(0.5, "of each batch, rounded up", gt=0, le=1)
    overfitting_guard: bool | None = option(
        None, "validate under PGD-10, and stop once that accuracy falls by 20 points; on for attacks of 1 or 2 steps"
    )
    trades: NonNegativeFloat = option(
        0.0, "the weight of the divergence between clean and attacked scores, which replaces AdvT's loss"
    )
    weight_average: Share = option(0.0, "the decay of a moving average of the weights, such as 0.995; 0 for none")
    awp: Share = option(0.0, "adversarial weight perturbation, as a share of each matrix's norm, such as 0.005")
    noise_floor: float = option(0.0, "the model hardly sees what lies under white noise of this deviation", ge=0, le=1)
    epochs: PositiveInt | None = option(None, "30; for a recogniser, 2. With a teacher an epoch is 50 steps")
    batch_size: PositiveInt | None = option(None, "on each device: 32; for a recogniser, 4")
    learning_rate: PositiveFloat | None = option(None, "Adam's, at one_cycle's peak: 0.003; for a recogniser, 0.00001")
    schedule: Literal["one_cycle", "constant"] = option("one_cycle", "or constant")
    crop_seconds: float | None = option(None, "2; a recogniser hears whole utterances", gt=0, le=600)
    splice: int | None = option(
        None, "make each crop of this many pieces, from any of its speaker's training utterances", ge=1, le=100
    )
    noise: NonNegativeFloat | None = option(
        None, "each clean example gains a copy with uniform noise of at most this: 0.002; for a recogniser, 0 for none"
    )
    augment: str | list[str] | None = option(
        None,
        "for those copies in place of noise: channels, as in room+noise, or a waveform defense such as any_codec. "
        "Of a list, each copy meets one",
    )
    validate_every: PositiveInt = option(5, "epochs; the best validated weights are kept")
    speakers: PositiveInt | None = option(
        None, "how many to train on: all for a classifier, half for a model that enrolls, 4 in 5 for a pretrained one"
    )
    seed: NonNegativeInt = option(0, "every random draw derives from it")


class EnrollmentOptions(Section):
    speakers: PositiveInt | None = option(
        None, "how many to enroll: by default half of those the model never heard, at most 10"
    )
    names: NamesOrAll = option([], "or which; sv then verifies only these")
    utterances: PositiveInt = option(5, "for each speaker")
    sessions: Literal["across", "within"] = option(
        "across", "enroll from other recordings than are tested, where the corpus allows; or within"
    )
    calibration_share: Share = option(0.3, "of the remaining utterances: they set the threshold and are not tested")
    threshold: float | None = option(None, "a fixed threshold in place of the one at the equal error rate")
    far: float | None = option(None, "or set it at this share of false accepts", gt=0, lt=1)
    threshold_known: bool = option(False, "tell score-based attacks the threshold, which they otherwise estimate")
    through_defense: bool = option(True, "the enrollment audio passes the defense too, as in a deployed system")
    sources: Literal["all", "enrolled", "imposters", "spoofs"] = option(
        "all", "whom to attack: all, enrolled, imposters or spoofs"
    )


class SpoofingOptions(Section):
    check_clips: NonNegativeInt = option(64, "that are judged again with other silence and loudness; 0 for no checks")
    priors: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = option(
        (0.9405, 0.0095, 0.05), "of a target, a non-target and a spoof, for the detection costs"
    )
    costs: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = option((1.0, 10.0, 10.0), "of an error on each")
    asv_rates: tuple[Share, Share, Share] | None = option(
        None, "a verifier's FRR, FAR and IAPAR, for the t-DCF; by default those of its scores at their EER"
    )
    higher_is: Literal["bonafide", "spoof"] = option(
        "bonafide", "or spoof: what a high score in a file's cm column means"
    )
    cm_threshold: float | None = option(None, "for a file's countermeasure scores; or data.dev_scores sets it")
    false_alarms: float = option(0.05, "the share of bona fide clips in data.dev_scores that it rejects", gt=0, lt=1)
    fusions: Annotated[list[Literal["sum", "product", "cm_alone"]], Listed] = option(
        [], "also judge a file's two scores as one: sum is a + c, product is sigmoid(c)(a + 1)/2, cm_alone is c"
    )


class GenerationOptions(Section):
    skip: NonNegativeInt = option(0, "sentences to pass over before `limit` counts")
    max_overlap: Share = option(0.5, "the thresholds: at most this share of the content words is kept,")
    min_pesq: float = option(3.5, "with at least this PESQ against the reference", ge=1, lt=4.5)
    sketch: bool | None = option(
        None, "steer by Whisper's approximate encoder, several times faster; null is true for gatas_fast alone"
    )
    gradients: bool | None = option(
        None, "let gatas_fast follow a local Whisper's gradients to both thresholds; false keeps it to transcripts"
    )
    second_opinion: str | None = option(
        "openai/whisper-small", "confirms failures: a Whisper's hub name or folder, a model's name, or null"
    )
    guide: str | None = option(
        None, "tells gatas_fast mispronunciations; named likewise, or none. null is Whisper base beside Whisper small"
    )
    naturalness: Literal["auto", "utmos", "dnsmos"] = option(
        "auto", "utmos, dnsmos, or auto: UTMOS if it is installed and its weights can be had"
    )
    embedding_model: str | None = option("sentence-transformers/all-MiniLM-L6-v2", "for distances in meaning; or null")
    padding: Literal["silence", "published"] = option("silence", "of the shorter spectrogram; or published, with 0 dB")
    listening_sentences: NonNegativeInt = option(0, "write listening.html, a blind listening study of this many")
    ratings: Paths = option([], "listeners' CSV files, or folders of them, to make the table of opinion scores from")


class AsdfOptions(Section):
    iterations: int = option(2, "texts made from one iteration's failures open the next", ge=1, le=1000)
    time_budget: PositiveFloat | None = option(
        None, "seconds of speaking and transcribing an iteration; cached work counts as it was recorded"
    )
    batch_size: PositiveInt | None = option(None, "corpus texts an iteration; by default all that remain")
    estimator: str | None = option(
        None, "orders each batch after the first: tfidf, a Hugging Face name or folder, or module:Class"
    )
    retries: int = option(0, "how many more times to ask a recogniser that crashed or gave no words", ge=0, le=100)
    target: str | None = option(None, "the recogniser whose failed audio is copied to failed_test_cases/")
    recompute: bool = option(False, "drop the cached audio and transcripts first")
    needs_content: bool = option(True, "set aside sentences that have only function words")
    language_model: str = option("google-bert/bert-base-uncased", "the augmenter's")
    examples: Path | None = option(None, "a file of sentences for homophone, in place of WordNet's examples")


class CertificateOptions(Section):
    draws: int | None = option(
        None,
        "for each clip, to get radii and their curve; by default only until the budget is settled",
        ge=10,
        le=1_000_000,
    )
    alpha: float = option(0.001, "the chance that one clip's certificate is wrong", gt=0, lt=0.5)
    epsilon: float = option(0.002, "the budget to certify where the attack has none", ge=2**-15, le=2)


class AuditOptions(Section):
    minutes: float | None = option(
        None, "of work; setting it makes the run an audit, and raising it deepens one", gt=0, le=10_000
    )


class GateOptions(Section):
    baseline: Path | None = option(None, "an earlier run's folder, which this one must not be worse than")
    succeeds: str | None = option(None, "which of the baseline's models this run's replaces, if it has several")
    tolerance: NonNegativeFloat = option(0.0, "the worsening of a rate that is let through, as in 0.02 for two points")
    require: Names = option([], "limits on columns of results.csv, as in ['adversarial_wer<=0.3']")


class BenchOptions(CommonOptions):
    command = "bench"

    out: Path = option(Path("runs/bench"), "the same command resumes in it, and a larger grid adds to it")
    models: Names = option([], "names, checkpoints or Kaldi folders; with none and no data.root, a demonstration runs")
    task: str | None = option(
        None, "csi_ne, csi_e, sv, osi, trials, spoof, asr, hallucination, or module:Class; by default the model's own"
    )
    measures: Names = option([], "your own, each as module:name, beside the task's")
    key_terms: Path | None = option(None, "a file of words and phrases, one a line, whose errors are counted apart")
    attacks: Names = option(["fgsm", "pgd"])
    defenses: Names = option(["none"], "a+b runs in sequence; a/b runs each alone and averages the scores")
    modes: Modes = option(
        ["non_adaptive", "adaptive"], "craft on the bare system, or on the defended one behind the channel"
    )
    crafted_on: Names = option([], "other models to craft on, with no query to the target; a+b is an ensemble")
    channels: Names = option(["none"], "what the world does to the audio; a+b runs in sequence")
    channel_draws: int | None = option(
        None, "crossings of a random channel by each clip: by default 20 if there is an attack, else 1", ge=1, le=1000
    )
    group_by: Names = option([], "speaker, duration, gender or any column of the manifest; for groups.csv")
    masking: bool = option(False, "measure how far any attack's noise rises above the masking threshold")
    perceptual_clips: PositiveInt | None = option(
        64, "of each attack's clips, a random sample of so many gets PESQ and STOI; null for all"
    )
    certify: bool = option(False, "prove each decision of a system that has the defense smooth")
    certificate: CertificateOptions = CertificateOptions()
    targeted: bool = False
    target: str = option("random", "random, simplest or hardest; for a recogniser, the text")
    wer_threshold: PositiveFloat = option(0.5, "an untargeted attack on a recogniser must add errors and reach this")
    limit: PositiveInt | None = option(
        None, "test utterances, spread evenly over speakers; behind a threshold, half are imposters'"
    )
    max_seconds: PositiveFloat | None = option(None, "test only utterances no longer than this")
    cut_seconds: float | None = option(None, "for a speaker model, test only this much of each clip's start", ge=0.5)
    test_on: Literal["unseen", "test_split"] = option(
        "unseen", "all that none of the models trained on; or test_split, the seeded test share alone"
    )
    batch_size: PositiveInt | None = option(None, "utterances that are attacked together: 8 on a CPU, and 32 on a GPU")
    max_queries: PositiveInt | None = option(None, "a cap per utterance on any attack or generator")
    exact_gradients: bool = option(False, "no search skips Whisper's padding or uses bfloat16; verdicts never do")
    judge_draws: PositiveInt = option(10, "evaluations of a randomized system")
    save_audio: bool = True
    save_report: bool = option(True, "report.html with its figures and tables")
    enrollment: EnrollmentOptions = option(EnrollmentOptions(), "for csi_e, sv, osi and trials")
    audit: AuditOptions = option(AuditOptions(), "see preset=audit")
    gate: GateOptions = option(GateOptions(), "a failed gate exits with status 3")
    texts: Path | None = option(None, "a file of sentences, one a line, to generate tests for recognisers from")
    tts: str = option("piper", "the voice that speaks them")
    voice: Components = option({}, "as in voice.piper.source=...")
    spoofing: SpoofingOptions = option(SpoofingOptions(), "for task=spoof, spoofed trials and data.scores")
    generation: GenerationOptions = option(GenerationOptions(), "for tests that are generated from `texts`")
    mutator: str | None = option(None, "ASDF's transformation of failed texts; setting it makes the run an ASDF one")
    asdf: AsdfOptions = option(
        AsdfOptions(), "for a run with `mutator`: homophone, augmenter, deletion, plurality, tense, all or none"
    )
    export: Path | None = option(None, "only write the test audio of every condition to this folder, for a vendor")
    compare: Paths = option([], "run folders to set side by side in one report in `out`, with nothing run")
    save_workspace: bool = option(False, "only save a ready W&B workspace for wandb.entity and wandb.project")
    seed: Seeds = option(0, "every random draw derives from it; a grid takes a list too")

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
