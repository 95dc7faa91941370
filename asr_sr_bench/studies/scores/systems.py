"""The systems whose scores one file holds: a countermeasure, a verifier, their tandem, and fusions of the two."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from asr_sr_bench.common.hashing import derive_seed, digest
from asr_sr_bench.common.records import Row
from asr_sr_bench.data.labels import SPOOF
from asr_sr_bench.detectors.base import threshold_for
from asr_sr_bench.errors import require
from asr_sr_bench.measures import Measure
from asr_sr_bench.metrics.detection import Curve
from asr_sr_bench.metrics.scored import NON_TARGETS, SPOOFS, TARGETS, Scored
from asr_sr_bench.metrics.spoofing import Costs, Rates, rates_at_eer
from asr_sr_bench.options.own_tasks import own_measures
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.results.list_figures import as_clips, countermeasure_figures, tandem_figures, verifier_figures
from asr_sr_bench.studies.grid.trial_sets import too_few_for
from asr_sr_bench.studies.scores.rows import Rows
from asr_sr_bench.tasks.base import Task
from asr_sr_bench.tasks.spoof import SpoofTask
from asr_sr_bench.tasks.trials import SpoofedTrialsTask, TrialsTask

_VERSION = 1
_NEED_AUDIO = (
    *("models", "attacks", "defenses", "channels", "crafted_on", "texts", "mutator", "certify", "targeted", "masking"),
    *("max_seconds", "cut_seconds", "data.root", "data.trials", "data.dev_trials", "audit.minutes"),
)
_NEARLY_NO_TIES = 0.9
_NO_SPEAKERS = "the scores name no speakers, so their intervals take the rows as independent, and are too narrow"


@dataclass(frozen=True, eq=False)
class ScoredSystem:
    """One system's scores on the rows of a file.

    Attributes:
        judged: whether each row is judged at the threshold, which the others may have set.
        further: gives the figures that need more than its own scores.
    """

    name: str
    rows: Rows
    scored: Scored
    judged: np.ndarray
    threshold: float
    costs: Costs
    is_verifier: bool
    note: str
    further: Callable[[], Row] = field(default=dict)

    @cached_property
    def task(self) -> Task:
        if not self.is_verifier:
            return SpoofTask(None, self.threshold)
        task = SpoofedTrialsTask if self.scored.kinds else TrialsTask
        return task(None, (), threshold=self.threshold)  # type: ignore[arg-type]

    @cached_property
    def identity(self) -> str:
        columns = [self.scored.scores, self.scored.classes, self.scored.true, self.judged, *self.rows.values.values()]
        contents = [digest(column.tobytes().hex()) for column in columns]
        names = None if self.rows.clips is None else digest(self.rows.clips.tolist())
        return digest("scores", _VERSION, self.name, self.threshold, self.scored.kinds, contents, names)

    def figures(self) -> Row:
        """As the store keeps those of a list."""
        of_list = verifier_figures if self.is_verifier else countermeasure_figures
        figures = of_list(replace(self.scored), self.scored.select(self.judged), self.threshold, self.costs)
        if "spoofing" in figures:
            figures["spoofing"] |= self.further()
        return figures


@dataclass(frozen=True)
class ScoresSpec:
    """The systems of `data.scores`, each with its threshold, and what the user has to know of them."""

    options: BenchOptions
    measures: Sequence[Measure]
    systems: list[ScoredSystem]
    notes: list[str]

    @classmethod
    def of(cls, options: BenchOptions) -> Self:
        given = options.changed(*_NEED_AUDIO)
        require(not given, f"data.scores is judged as it is, with no audio and no model. Remove {', '.join(given)}.")
        return cls(options, own_measures(options.measures, None), *_read(options))


def _read(options: BenchOptions) -> tuple[list[ScoredSystem], list[str]]:
    data = options.data
    assert data.scores is not None
    rows = Rows.read(data.scores, data.keys, options)
    trials = rows.trials
    require(
        trials.has(TARGETS) and not trials.among(TARGETS).all(),
        f"{data.scores} must have rows of both kinds: some that are to be accepted, and some that are not.",
    )
    verifiers = [name for name in rows.values if name != "cm"] if rows.is_verification else []
    given = _given_thresholds(options, rows, verifiers)
    names = [*verifiers, *(["cm"] if "cm" in rows.values and trials.has(SPOOFS) else [])]
    require(names, f"{data.scores} has only a countermeasure's scores and no spoof, or only a verifier's and no trial.")
    judged, development, notes = np.ones(len(rows), bool), rows, list[str]()
    if any(name not in given for name in names):
        judged, development, notes = _development(options, rows)
    thresholds = {name: _threshold(options, development, name) for name in verifiers if name not in given} | given
    if "cm" in names and "cm" not in given:
        thresholds["cm"] = _cm_threshold(options, rows, judged, development)
    caveats = []
    if rows.speakers is None:
        caveats.append(_NO_SPEAKERS)
    if any(name not in given for name in verifiers):
        non_targets = development.trials.among(NON_TARGETS).sum()
        caveats += too_few_for(options.enrollment.far, int(non_targets))
    systems = _systems(options, rows, {name: thresholds[name] for name in names}, judged, "; ".join(caveats))
    summary = f"{len(rows)} rows, of which {trials.among(SPOOFS).sum()} are spoofs, with the scores {', '.join(names)}."
    return list(systems), [summary, *notes, *(f"Warning: {caveat}." for caveat in caveats)]


def _given_thresholds(options: BenchOptions, rows: Rows, verifiers: list[str]) -> dict[str, float]:
    """`enrollment.threshold` is that of the file's own verifier."""
    given, own = dict[str, float](), [name for name in ("asv", "sasv") if name in verifiers]
    if options.enrollment.threshold is not None or options.enrollment.far is not None:
        require(own, "enrollment.threshold and .far are a verifier's. For a countermeasure, set spoofing.cm_threshold.")
    if options.enrollment.threshold is not None:
        given[own[0]] = options.enrollment.threshold
    if options.spoofing.cm_threshold is not None:
        require(
            "cm" in rows.values, f"spoofing.cm_threshold is a countermeasure's, and {options.data.scores} has none."
        )
        sign = -1 if options.spoofing.higher_is == SPOOF else 1
        given["cm"] = sign * options.spoofing.cm_threshold
    return given


def _development(options: BenchOptions, rows: Rows) -> tuple[np.ndarray, Rows, list[str]]:
    """Which rows are judged, the rows that set the thresholds, and a note if those are taken from the file."""
    data, trials = options.data, rows.trials
    if data.dev_scores:
        development = Rows.read(data.dev_scores, data.dev_keys, options)
        lacking = rows.values.keys() - development.values.keys()
        require(not lacking, f"{data.dev_scores} has no {min(lacking, default='')} scores, which {data.scores} has.")
        if rows.clips is not None and development.clips is not None:
            shared = set(rows.clips) & set(development.clips)
            require(
                not shared,
                f"{data.dev_scores} shares {len(shared)} clips with {data.scores}, such as {min(shared, default='')}.",
            )
        return np.ones(len(rows), bool), development, []
    units = np.random.default_rng(derive_seed(data.seed, "development")).permutation(np.unique(trials.true))
    spared = np.isin(trials.true, units[: max(1, round(options.enrollment.calibration_share * len(units)))])
    ways = "enrollment.threshold=, spoofing.cm_threshold= or data.dev_scores="
    require(
        options.enrollment.calibration_share and trials.select(~spared).has(TARGETS),
        f"{data.scores} has too few speakers to set a threshold on some and judge the others. Give {ways}.",
    )
    note = (
        f"The thresholds are set on {spared.sum()} of the rows, and the rates at them are of the other "
        f"{(~spared).sum()}. To judge all the rows, give {ways}."
    )
    return ~spared, rows.select(spared), [note]


def _threshold(options: BenchOptions, development: Rows, name: str) -> float:
    """A verifier's threshold is set on the bona fide trials, and a fusion's on all."""
    trials = development.scored(development.values[name])
    if name == "asv":
        trials = trials.select(~trials.among(SPOOFS))
    targets = trials.among(TARGETS)
    require(
        targets.any() and not targets.all() and len(np.unique(trials.scores)) > 1,
        f"The rows that set the {name} threshold lack targets, non-targets or differing scores. Give data.dev_scores=.",
    )
    return Curve.of(trials.scores, targets).threshold(options.enrollment.far)


def _cm_threshold(options: BenchOptions, rows: Rows, judged: np.ndarray, development: Rows) -> float:
    """A countermeasure's threshold is set on bona fide clips, each of which counts once."""
    clips = development.select(development.unrepeated())
    if not judged.all():  # a spared speaker's non-target trials hold the clips of speakers who are judged
        clips = rows.select(~judged & rows.unrepeated())
    return threshold_for(clips.values["cm"][clips.attacks == ""].tolist(), options.spoofing.false_alarms)


def _systems(
    options: BenchOptions, rows: Rows, thresholds: dict[str, float], judged: np.ndarray, note: str
) -> Iterator[ScoredSystem]:
    costs = Costs(options.spoofing.priors, options.spoofing.costs)
    stated = Rates(*options.spoofing.asv_rates) if options.spoofing.asv_rates else None
    for name, threshold in thresholds.items():
        if name != "cm":
            yield ScoredSystem(name, rows, rows.scored(rows.values[name]), judged, threshold, costs, True, note)
    if "cm" not in thresholds:
        return
    distinct = rows.distinct_clips()
    clips = rows.select(distinct)
    alone = as_clips(clips.scored(clips.values["cm"]))

    def of_countermeasure() -> Row:
        repeats = _without_repeats(alone) if rows.is_verification and rows.clips is None else {}
        return repeats | (tandem_figures(alone, stated, costs) if stated else {})

    unseen = judged if judged.all() else judged & rows.unrepeated()
    yield ScoredSystem("cm", clips, alone, unseen[distinct], thresholds["cm"], costs, False, note, of_countermeasure)
    if "asv" not in thresholds:
        return
    verifier, detector = rows.scored(rows.values["asv"]), rows.scored(rows.values["cm"])

    def of_tandem() -> Row:
        return tandem_figures(detector, stated or rates_at_eer(verifier), costs) if verifier.has(NON_TARGETS) else {}

    both = rows.scored(np.where(detector.scores > thresholds["cm"], verifier.scores, -np.inf))
    yield ScoredSystem("tandem", rows, both, judged, thresholds["asv"], costs, True, note, of_tandem)


def _without_repeats(clips: Scored) -> Row:
    """Trials reuse bona fide clips. Where hardly any two spoofs tie, bona fide rows that do are one clip."""
    spoofs = clips.scores[clips.among(SPOOFS)]
    if len(np.unique(spoofs)) < _NEARLY_NO_TIES * len(spoofs):
        return {}
    genuine = np.unique(clips.scores[clips.among(TARGETS)])
    scores = np.concatenate([genuine, spoofs])
    return {"eer_over_clips": Curve.of(scores, np.arange(len(scores)) < len(genuine)).eer}
