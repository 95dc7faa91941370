"""One item's result in one cell: a row of utterances.csv. The manual explains the columns."""

from typing import Annotated, Any, TypedDict, TypeVar, cast, get_origin

LAST_STEPS = 0.8
"""A `first_success` beyond this share of a search says that the search had not converged."""

Row = dict[str, Any]
"""A row of any other table, whose columns depend on the task."""

T = TypeVar("T")
Averaged = Annotated[T, "results.csv has its mean"]
"""A column whose plain mean results.csv has. It describes an attack or a system, and ranks nothing."""


class Record(TypedDict, total=False):
    """A column that does not apply is absent, and one that is undefined is None. Verdicts are shares of the draws."""

    id: str
    label: str
    # The paths of the clean and the adversarial audio, or None.
    source: Any
    audio: Any
    error: str
    set_aside: str | None
    outdated: str
    item: str
    speaker: str
    claimed_speaker: str

    # The verdict. `success` is a float if there is one, and else None or absent.
    target: str | None
    clean_prediction: str
    prediction: str
    clean_correct: float
    correct: float
    success: Any
    clean_score: float
    score: float
    # Over the air. The first is JSON: by site, the share of its draws that succeeded, and their number.
    success_by_site: str
    success_in_craft_pool: float
    # In the store alone: the version of the rules that scored a recogniser's transcripts, and every draw's as JSON.
    scoring: int
    transcripts: str
    # In the store alone, of a timed clip: the seconds that its clean transcript took, its length, and on what.
    latency: float
    audio_seconds: float
    timed_on: str

    # Behind a detector: the shares of the draws that it refused, and the first detector's scores and threshold.
    clean_refused: float
    adversarial_refused: float
    clean_detector_score: float
    detector_score: float
    detector_threshold: Averaged[float]

    # A smoothed system. The last three are of a right decision's radius, and of the clip that it is for.
    clean_abstained: Averaged[float]
    abstained: Averaged[float]
    radius: float
    certified_prediction: str | None
    certified: float
    certified_epsilon: float | None
    certified_snr_db: float | None
    certified_seconds: float
    # The votes behind the certificate, and whether the decision is right but no outcome of them could cover the budget.
    certificate_draws: int
    unprovable: float
    # The drawing ended once the budget was settled, so the radius is not the most that could be proved.
    stopped_early: float

    # Of the task. Each measure adds the columns that it names; these are the ones that other code reads too.
    threshold: Averaged[float]
    eer: Averaged[float]
    words: float
    clean_word_errors: float
    clean_wer: float
    adversarial_wer: float
    hallucinated: float
    added_words: Averaged[float]
    # Of a recording over a minute long, as JSON: its skipped passages, loops and invented text.
    clean_lapses: str
    lapses: str

    # What the attack cost, and how loud it is.
    queries: Averaged[int]
    l0: Averaged[int | None]
    l1: Averaged[float | None]
    l2: Averaged[float | None]
    linf: Averaged[float | None]
    snr_db: Averaged[float | None]
    peak_snr_db: Averaged[float | None]
    pesq: Averaged[float | None]
    stoi: Averaged[float | None]
    masking_loss: Averaged[float | None]
    audible_share: Averaged[float | None]
    audible_excess_db: Averaged[float | None]
    first_stage_success: Averaged[float]
    first_stage_masking_loss: Averaged[float | None]
    first_stage_audible_share: Averaged[float | None]
    first_stage_audible_excess_db: Averaged[float | None]
    first_stage_snr_db: Averaged[float | None]
    first_stage_pesq: Averaged[float | None]

    # One waveform for all: its file, its success where it was fitted and where it was chosen, and what that cost.
    waveform: str
    fitted_success: Averaged[float]
    validation_success: Averaged[float]
    fitting_queries: Averaged[int]
    empty: Averaged[float]
    heard_words: Averaged[float]

    # What the self-checks read.
    margin: Averaged[float | None]
    estimated_threshold: float
    dead_gradients: float | None
    first_success: float | None
    late_success: float
    lost_in_rounding: float
    broken_by: str | None
    broke_surrogate: float
    unanswered: float
    undeclared_random: float
    guessed_gradient: float
    bare_correct: float
    defense_l2: Averaged[float]

    # Generated tests.
    changed: float | None
    thresholds_met: float | None
    confirmed: float | None
    second_opinion: str
    set_overlap: Averaged[float | None]
    lost_words: str
    misheard_words: str
    empty_transcript: float
    kind: str | None
    naturalness: Averaged[float]
    clean_naturalness: float
    naturalness_predictor: str
    spectrogram_distance: Averaged[float]
    raw_distance: Averaged[float]
    embedding_distance: Averaged[float | None]
    queries_to_first: Averaged[int | None]
    queries_to_thresholds: int | None
    query_errors: int
    first_query_error: str | None
    pesq_failures: int
    guide_queries: int
    gradient_queries: int
    sketches_checked: int
    sketches_overruled: int
    generations: int
    syntheses: Averaged[int]
    seconds: Averaged[float]
    search: str

    # ASDF.
    transformation: str
    original_text: str | None
    original_terms: str | None
    case: str
    terms: str | None


AVERAGED = tuple(name for name, kind in Record.__annotations__.items() if get_origin(kind) is Annotated)


def as_record(columns: Row) -> Record:
    """For columns whose names are computed or read from a file."""
    return cast(Record, columns)


def value_of(record: Record, name: str) -> Any:
    """The value under a computed name; None if it is absent."""
    return record.get(name)
