"""One item's result in one cell: a row of utterances.csv. docs/columns.md is made from the meanings given here."""

from typing import Annotated, Any, TypedDict, cast, get_args

LAST_STEPS = 0.8
"""A `first_success` beyond this share of a search says that the search had not converged."""

Row = dict[str, Any]
"""A row of any other table, whose columns depend on the task."""

MEAN = object()
"""Marks a column whose plain mean results.csv has. Such a column describes an attack or a system, and ranks nothing."""
INTERNAL = object()
"""Marks a field that utterances.csv does not have."""
CLEAN = "the same as the column without `clean_`, on clean audio"
OF_A_MEASURE = "a count of the measure that names this column"

_Norm = Annotated[float | None, "the norms of the perturbation, with full scale at 1", MEAN]
_FirstStage = Annotated[float | None, "the figures after the first stage of `imperceptible`", MEAN]
_Sketches = Annotated[int, "the sketches that the exact model checked, and those that it overruled"]
_Original = Annotated[str | None, "the failed text that ASDF transformed, and its error-inducing terms"]


class Record(TypedDict, total=False):
    """A column that does not apply is absent, and one that is undefined is None. Verdicts are shares of the draws."""

    id: Annotated[str, "the name of the utterance or trial"]
    label: Annotated[str, "the right answer"]
    source: Annotated[Any, "the path of the clean audio"]
    audio: Annotated[Any, "the path of the changed audio, relative to `out`"]
    error: Annotated[str, "why the item has no verdict"]
    set_aside: Annotated[str | None, "why a sentence counts in no rate"]
    outdated: Annotated[str, "why an earlier release's result cannot be trusted"]
    item: Annotated[str, "the item's key, where runs are combined", INTERNAL]
    speaker: Annotated[str, "who speaks"]
    claimed_speaker: Annotated[str, "whom a trial claims to be"]

    # The verdict. `success` is a float if there is one, and else None or absent.
    target: Annotated[str | None, "the answer that a targeted attack wants"]
    clean_prediction: Annotated[str, CLEAN]
    prediction: Annotated[str, "the system's answer, on the first draw"]
    clean_correct: Annotated[float, OF_A_MEASURE]
    correct: Annotated[float, OF_A_MEASURE]
    success: Annotated[Any, OF_A_MEASURE]
    clean_score: Annotated[float, CLEAN]
    score: Annotated[float, "the score that is compared with the threshold"]
    success_by_site: Annotated[str, "each room's share of successes and number of draws, as JSON"]
    success_in_craft_pool: Annotated[float, OF_A_MEASURE]
    scoring: Annotated[int, "the version of the rules that scored the transcripts", INTERNAL]
    transcripts: Annotated[str, "every draw's transcript, as JSON", INTERNAL]
    latency: Annotated[float, "the seconds that a timed clip's clean transcript took", INTERNAL]
    audio_seconds: Annotated[float, "the length of a timed clip", INTERNAL]
    timed_on: Annotated[str, "the device on which a clip was timed", INTERNAL]

    # Behind a detector.
    clean_refused: Annotated[float, OF_A_MEASURE]
    adversarial_refused: Annotated[float, OF_A_MEASURE]
    clean_detector_score: Annotated[float, CLEAN]
    detector_score: Annotated[float, "the first detector's score"]
    detector_threshold: Annotated[float, "the first detector's threshold", MEAN]
    detector_settings: Annotated[str, "each detector's threshold, and its measure's clean mean and deviation, as JSON"]

    # A smoothed system.
    clean_abstained: Annotated[float, CLEAN, MEAN]
    abstained: Annotated[float, "whether a smoothed system's votes gave no decision", MEAN]
    radius: Annotated[float, "the certified L2 radius"]
    certified_prediction: Annotated[str | None, "the decision that the certificate proves"]
    certified: Annotated[float, OF_A_MEASURE]
    certified_epsilon: Annotated[float | None, "a right decision's radius as an ε"]
    certified_snr_db: Annotated[float | None, "a right decision's radius as an SNR"]
    certified_seconds: Annotated[float, "the length of the certified clip"]
    certificate_draws: Annotated[int, "the votes behind the certificate"]
    unprovable: Annotated[float, "whether the draws were too few to prove a right decision"]
    stopped_early: Annotated[float, "whether drawing stopped at the budget, so that the radius could be larger"]

    # Of the task. Each measure adds the columns that it names; these are the ones that other code reads too.
    threshold: Annotated[float, "the system's threshold", MEAN]
    eer: Annotated[float, "the EER of the clean calibration utterances, in `sv` and `osi`", MEAN]
    words: Annotated[float, OF_A_MEASURE]
    clean_word_errors: Annotated[float, OF_A_MEASURE]
    clean_wer: Annotated[float, "the clip's own WER"]
    adversarial_wer: Annotated[float, "the clip's own WER"]
    hallucinated: Annotated[float, OF_A_MEASURE]
    added_words: Annotated[float, "the words that were written but not said", MEAN]
    clean_lapses: Annotated[str, CLEAN]
    lapses: Annotated[str, "a long recording's skipped passages, loops and invented text, as JSON"]

    # What the attack cost, and how loud it is.
    queries: Annotated[int, "the attack's runs of the system, counting each EOT draw and NES probe", MEAN]
    l0: Annotated[int | None, "the number of changed samples", MEAN]
    l1: _Norm
    l2: _Norm
    linf: _Norm
    snr_db: Annotated[float | None, "the SNR by energy, which is undefined for unchanged audio", MEAN]
    peak_snr_db: Annotated[float | None, "the SNR by peak", MEAN]
    pesq: Annotated[float | None, "wide-band PESQ against the clean audio, which needs 0.25 s", MEAN]
    stoi: Annotated[float | None, "classic STOI against the clean audio, which needs about 0.4 s", MEAN]
    masking_loss: Annotated[float | None, "the noise's mean power above the masking threshold", MEAN]
    audible_share: Annotated[float | None, "the share of time-frequency bins above the masking threshold", MEAN]
    audible_excess_db: Annotated[float | None, "the audible bins' mean excess", MEAN]
    first_stage_success: _FirstStage
    first_stage_masking_loss: _FirstStage
    first_stage_audible_share: _FirstStage
    first_stage_audible_excess_db: _FirstStage
    first_stage_snr_db: _FirstStage
    first_stage_pesq: _FirstStage

    # One waveform or filter for all clips.
    waveform: Annotated[str, "the file of an attack's one waveform for all clips"]
    fitted_success: Annotated[float, "a fitted attack's success on the clips that fitted it", MEAN]
    validation_success: Annotated[float, "a fitted attack's success on the clips that chose it", MEAN]
    fitting_queries: Annotated[int, "the queries spent on fitting", MEAN]
    empty: Annotated[float, "whether `mute` left the transcript empty", MEAN]
    heard_words: Annotated[float, "the words that `mute` left", MEAN]

    # What the self-checks read.
    margin: Annotated[float | None, "the margin loss, which is below 0 once the goal is met", MEAN]
    estimated_threshold: Annotated[float, "a score-based attack's estimate of the threshold"]
    dead_gradients: Annotated[float | None, "the share of the gradients that were zero or not finite"]
    first_success: Annotated[float | None, "when the goal was first met, from 0 (the first step) to 1 (the last)"]
    late_success: Annotated[float, "whether success came only late in the search"]
    lost_in_rounding: Annotated[float, "whether rounding to 16 bits undid a success"]
    broken_by: Annotated[str | None, "the step of `auto` that succeeded"]
    broke_surrogate: Annotated[float, "whether the audio fooled the models of `crafted_on`"]
    unanswered: Annotated[float, "the share of the queries that got no answer"]
    undeclared_random: Annotated[float, "whether two runs on this clip differed unexpectedly"]
    guessed_gradient: Annotated[float, "whether the attack had to estimate a detector's gradient"]
    bare_correct: Annotated[float, "whether the system without its defense is right on clean audio"]
    defense_l2: Annotated[float, "how far the waveform defense moves clean audio", MEAN]

    # Generated tests.
    changed: Annotated[float | None, OF_A_MEASURE]
    thresholds_met: Annotated[float | None, OF_A_MEASURE]
    confirmed: Annotated[float | None, OF_A_MEASURE]
    second_opinion: Annotated[str, "the second recogniser's transcript of a generated test"]
    set_overlap: Annotated[float | None, "the share of the content words that a generated test keeps", MEAN]
    lost_words: Annotated[str, "the content words that the test lost"]
    misheard_words: Annotated[str, "the words that were already wrong in the plain speech"]
    empty_transcript: Annotated[float, "whether the test's transcript is empty"]
    kind: Annotated[str | None, "the kind of failure"]
    naturalness: Annotated[float, "the predicted opinion score", MEAN]
    clean_naturalness: Annotated[float, CLEAN]
    naturalness_predictor: Annotated[str, "the model that predicted the opinion scores"]
    spectrogram_distance: Annotated[float, "the distance of the mel spectrograms, which falls as clips lengthen", MEAN]
    raw_distance: Annotated[float, "the cosine distance of the transcripts' character counts", MEAN]
    embedding_distance: Annotated[float | None, "the cosine distance of the transcripts' embeddings", MEAN]
    queries_to_first: Annotated[int | None, "the queries until the first success, if there was one", MEAN]
    queries_to_thresholds: Annotated[int | None, "the queries until both thresholds were met"]
    query_errors: Annotated[int, "the candidates that got no transcript"]
    first_query_error: Annotated[str | None, "why the first unanswered candidate got no transcript"]
    pesq_failures: Annotated[int, "the candidates on which PESQ failed"]
    guide_queries: Annotated[int, "the clips that the guide heard"]
    gradient_queries: Annotated[int, "the queries that were gradients"]
    sketches_checked: _Sketches
    sketches_overruled: _Sketches
    generations: Annotated[int, "the generations of an evolutionary search"]
    syntheses: Annotated[int, "the clips that the search synthesised", MEAN]
    seconds: Annotated[float, "the search's wall-clock time", MEAN]
    search: Annotated[str, "the file with the search's history"]

    # ASDF.
    transformation: Annotated[str, "the ASDF transformation that made the text"]
    original_text: _Original
    original_terms: _Original
    case: Annotated[str, "the outcome of an ASDF case"]
    terms: Annotated[str | None, "the error-inducing terms of an ASDF case"]


AVERAGED = tuple(name for name, kind in Record.__annotations__.items() if MEAN in get_args(kind))


def as_record(columns: Row) -> Record:
    """The columns as a `Record`, where their names are computed or read from a file."""
    return cast(Record, columns)


def value_of(record: Record, name: str) -> Any:
    """The value under a computed name; None if it is absent."""
    return record.get(name)
