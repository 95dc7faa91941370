"""The options that are written behind a group's name and a dot, such as `data.root`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from asr_sr_bench.options.section import Listed, Names, NamesOrAll, Paths, Section, Share, option


class DataOptions(Section):
    root: Path | None = option(None, "a corpus folder or a manifest file")
    columns: dict[str, str] = option({}, "a manifest's own column names, as in data.columns.text=reference")
    speaker_level: PositiveInt | None = option(
        None, "the depth of the speakers' folders below data.root, from 1; by default the first that fits"
    )
    trials: Path | None = option(None, "a trial list in VoxCeleb's or Kaldi's form; by default one is drawn")
    dev_trials: Path | None = option(None, "a list of other speakers' trials, which sets the threshold")
    enrollments: Paths = option([], "lists of each speaker's enrollment recordings; by default ASVspoof's own")
    scores: Path | None = option(None, "a verifier's or a countermeasure's score file, to judge without audio")
    keys: Path | None = option(None, "the labels of data.scores, if that file has none")
    dev_scores: Path | None = option(None, "the same system's scores on other speakers, which set the thresholds")
    dev_keys: Path | None = option(None, "the labels of data.dev_scores")
    download: Names = option([], "LibriSpeech subsets to fetch into data.root, as in [dev-clean]")
    draw: Literal["spk10", "spk251"] | None = option(
        None, "draw SEC4SR's set spk10 or spk251 from the LibriSpeech in data.root"
    )
    skip_bad: bool = option(False, "go on without unusable files, and list them in skipped.csv")
    seed: NonNegativeInt = option(0, "the seed of splits, roles and the choice of test utterances")
    test_share: Share = option(0.1, "the share of the utterances in the test split")
    validation_share: Share = option(0.1, "the share of the utterances in the validation split")
    workers: NonNegativeInt = option(0, "the number of processes that read audio")


class WandbOptions(Section):
    mode: Literal["auto", "online", "offline", "disabled"] = option(
        "auto", "how to log: online, offline or disabled; `auto` is online only if you are logged in"
    )
    project: str = option("asr-sr-bench", "the run's project")
    entity: str | None = option(None, "the user or team that owns the project")
    group: str | None = option(
        None, "the run's group; by default a digest of the corpus's path, or with wandb.media its name"
    )
    name: str | None = option(None, "the run's name; by default a digest of `out`, or with wandb.media its name")
    tags: Names = option([], "the run's tags")
    media: bool = option(False, "log audio, transcripts, speakers' names and paths as well as figures")


class GuardOptions(Section):
    enabled: bool = option(True, "write the model only if it gains, and is no worse on clean audio")
    tolerance: Share | None = option(
        None, "the allowed rise of clean errors; by default 0.01 of EER, else 0.005, or 0.02 without labels"
    )
    share: float = option(0.2, "the share of the training speakers who are set aside for judging", gt=0, le=0.5)
    seconds: float = option(600.0, "the most audio that the guard judges by", gt=0, le=3600)


class EnrollmentOptions(Section):
    speakers: PositiveInt | None = option(
        None, "how many speakers to enroll; by default half of those whom the model never heard, at most 10"
    )
    names: NamesOrAll = option([], "the speakers to enroll, who are then the only ones that sv verifies")
    utterances: PositiveInt = option(5, "the enrollment utterances of each speaker")
    sessions: Literal["across", "within"] = option(
        "across", "`across` enrolls from other recordings than are tested, where the corpus allows; `within` need not"
    )
    calibration_share: Share = option(
        0.3, "the share of the remaining utterances that set the threshold and are not tested"
    )
    threshold: float | None = option(None, "a fixed threshold, in place of the one at the EER")
    far: float | None = option(None, "set the threshold at this false accept rate", gt=0, lt=1)
    threshold_known: bool = option(False, "tell score-based attacks the threshold, which they otherwise estimate")
    through_defense: bool = option(True, "pass the enrollment audio through the defense, as a deployed system does")
    sources: Literal["all", "enrolled", "imposters", "spoofs"] = option(
        "all", "whom to attack: all, enrolled, imposters or spoofs"
    )


class SpoofingOptions(Section):
    check_clips: NonNegativeInt = option(
        64, "the clips on which a detector is checked for shortcuts; 0 turns the checks off"
    )
    priors: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = option(
        (0.9405, 0.0095, 0.05), "the priors of a target, a non-target and a spoof, for the detection costs"
    )
    costs: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = option(
        (1.0, 10.0, 10.0), "the costs of an error on a target, a non-target and a spoof"
    )
    asv_rates: tuple[Share, Share, Share] | None = option(
        None, "a verifier's FRR, FAR and IAPAR, for the t-DCF; by default those of its scores at their EER"
    )
    higher_is: Literal["bonafide", "spoof"] = option(
        "bonafide", "what a high score in a file's cm column means: bonafide or spoof"
    )
    cm_threshold: float | None = option(
        None, "the threshold of a file's countermeasure scores; by default data.dev_scores sets it"
    )
    false_alarms: float = option(
        0.05, "the share of the bona fide clips that a file's countermeasure is set to reject", gt=0, lt=1
    )
    fusions: Annotated[list[Literal["sum", "product", "cm_alone"]], Listed] = option(
        [],
        "also judge a file's scores a (asv) and c (cm) as one: sum is a + c, product is sigmoid(c)(a + 1)/2, "
        "cm_alone is c",
    )


class GenerationOptions(Section):
    skip: NonNegativeInt = option(0, "the sentences to pass over before `limit` counts")
    max_overlap: Share = option(0.5, "the largest share of content words that a test may keep and meet the thresholds")
    min_pesq: float = option(3.5, "the least PESQ that a test needs against the plain speech", ge=1, lt=4.5)
    sketch: bool | None = option(
        None, "steer searches by Whisper's faster, approximate encoder; by default only gatas_fast does"
    )
    gradients: bool | None = option(
        None, "let gatas_fast follow a local Whisper's gradients; false keeps it to transcripts"
    )
    second_opinion: str | None = option(
        "openai/whisper-small",
        "the recogniser that confirms failures: a Whisper's hub name or folder, a model's name, or null",
    )
    guide: str | None = option(
        None,
        "the recogniser that steers gatas_fast from mispronunciations, or none; by default Whisper base if the "
        "second opinion is Whisper small",
    )
    naturalness: Literal["auto", "utmos", "dnsmos"] = option(
        "auto", "the predictor of naturalness: utmos or dnsmos; auto takes UTMOS if it loads"
    )
    embedding_model: str | None = option(
        "sentence-transformers/all-MiniLM-L6-v2", "the model that measures distances in meaning, or null"
    )
    padding: Literal["silence", "published"] = option(
        "silence", "how the shorter spectrogram is padded: with silence, or as published with 0 dB"
    )
    listening_sentences: NonNegativeInt = option(
        0, "write listening.html, a blind listening study of this many sentences"
    )
    ratings: Paths = option([], "listeners' CSV files, or folders of them, for the table of opinion scores")


class AsdfOptions(Section):
    iterations: int = option(
        2, "the number of iterations, each of which opens with texts made from the last one's failures", ge=1, le=1000
    )
    time_budget: PositiveFloat | None = option(
        None, "the seconds of speaking and transcribing in an iteration, with cached work counted as recorded"
    )
    batch_size: PositiveInt | None = option(None, "the corpus texts in an iteration; by default all that remain")
    estimator: str | None = option(
        None,
        "the predictor of failures that orders later batches: tfidf, a Hugging Face name or folder, or module:Class",
    )
    retries: int = option(0, "how many more times to ask a recogniser that crashed or gave no words", ge=0, le=100)
    target: str | None = option(None, "the recogniser whose failed audio is copied to failed_test_cases/")
    recompute: bool = option(False, "drop the cached audio and transcripts first")
    needs_content: bool = option(True, "set aside sentences that have only function words")
    language_model: str = option("google-bert/bert-base-uncased", "the language model of the augmenter")
    examples: Path | None = option(None, "a file of sentences for homophone, in place of WordNet's examples")


class CertificateOptions(Section):
    draws: int | None = option(
        None,
        "a fixed number of draws for each clip, which gives radii; by default drawing stops once the budget is settled",
        ge=10,
        le=1_000_000,
    )
    alpha: float = option(0.001, "the chance that one clip's certificate is wrong", gt=0, lt=0.5)
    epsilon: float = option(0.002, "the budget to certify where the attack has none", ge=2**-15, le=2)


class AuditOptions(Section):
    minutes: float | None = option(
        None, "the minutes of work; setting this makes the run an audit, and raising it deepens one", gt=0, le=10_000
    )


class GateOptions(Section):
    baseline: Path | None = option(None, "an earlier run's folder, which this run must not be worse than")
    succeeds: str | None = option(None, "the baseline's model that this run's replaces, if the baseline has several")
    tolerance: NonNegativeFloat = option(0.0, "the allowed worsening of a rate, as in 0.02 for two points")
    require: Names = option([], "limits on columns of results.csv, as in ['adversarial_wer<=0.3']")
