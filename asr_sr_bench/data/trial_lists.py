"""Trial lists in VoxCeleb's form (1|0 enroll test) and in Kaldi's (enroll test target|nontarget)."""

import csv
import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import itemgetter
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from asr_sr_bench.data.layouts import AUDIO_SUFFIXES
from asr_sr_bench.data.splits import by_speaker
from asr_sr_bench.data.table import DELIMITERS, MAX_TITLE_LINES, whole_number
from asr_sr_bench.data.text import read_text
from asr_sr_bench.data.trials import Side, Trials
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require

MAX_TRIALS = 5_000_000
_LABELS = dict.fromkeys(("1", "target", "tgt", "true"), True)
_LABELS |= dict.fromkeys(("0", "nontarget", "non-target", "imp", "impostor", "imposter", "false"), False)
_HEADER = (
    r"(enrol|model|ref)[a-z_ ]*",
    r"(test|probe|segment)[a-z_ ]*",
    r"label|key|(is_?)?target_?type|is_?target|same",
)
_FORMS = '"1 ann/1.wav ann/2.wav" (0 for a non-target), or "ENROLL TEST target" (or nontarget)'
_log = logging.getLogger(__name__)


def read_trials(path: Path, corpus: Sequence[Utterance]) -> Trials:
    """Each name is an utterance's id or the end of its path. An enrollment may instead be a speaker."""
    lines = read_text(path).split("\n")
    require(len(lines) <= MAX_TRIALS + 1, f"{path} has {len(lines)} lines, and the limit is {MAX_TRIALS} trials.")
    enrollments: dict[str, int] = {}
    tests: dict[str, int] = {}
    rows = [
        (enrollments.setdefault(enrollment, len(enrollments)), tests.setdefault(test, len(tests)), target)
        for enrollment, test, target in _trials(path, lines)
    ]
    claims, tried, targets = np.array(rows).T
    found = _find(path, {*enrollments, *tests}, corpus)
    test_sides = [Side(name, (_only(path, name, found),)) for name in tests]
    tested = {side.utterances[0].id for side in test_sides}
    speakers = {_key(name): own for name, own in by_speaker(corpus).items()}

    def enrollment(name: str) -> Side:
        speaker = _key(name)
        if name in found or speaker not in speakers:
            return Side(name, (_only(path, name, found),))
        own = tuple(utterance for utterance in speakers[speaker] if utterance.id not in tested)
        require(own, f'{path} enrolls the speaker "{name}", but tests every one of their utterances. Add others.')
        return Side(name, own)

    trials = Trials([enrollment(name) for name in enrollments], test_sides, claims, tried, targets.astype(bool))
    _refuse_contradictions(path, trials)
    return _with_speakers(path, trials)


@dataclass(frozen=True)
class _Form:
    """Attributes:
    start: the index of the first trial's line.
    places: of the enrollment, the test and the label among a line's `width` cells.
    """

    start: int
    delimiter: str
    places: Sequence[int]
    width: int = 3


def _trials(path: Path, lines: list[str]) -> Iterator[tuple[str, str, bool]]:
    form = _find_form(path, lines)
    pick, above = itemgetter(*form.places), set(lines[: form.start])
    for number, line in enumerate(lines[form.start :], start=form.start + 1):
        if not line.strip(DELIMITERS + ' "') or line.lstrip().startswith("#") or line in above:
            continue
        cells = _cells(line, form.delimiter)
        enrollment, test, label = pick(cells) if max(form.places) < len(cells) <= form.width else ("", "", "")
        target = _label(label)
        if target is None or not (enrollment and test):
            raise UserError(f"{path}, line {number}: {line[:100]!r} is not a trial. Write {_FORMS}.")
        yield enrollment, test, target


@lru_cache(maxsize=64)
def _label(cell: str) -> bool | None:
    return _LABELS.get(whole_number(cell).lower())


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " " and '"' not in line:
        return line.split()
    cells = next(csv.reader([line.strip(delimiter + " ")[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _find_form(path: Path, lines: list[str]) -> _Form:
    """By a header that names the three columns, or else by the first trial. Titles may lie above either."""
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        for delimiter in DELIMITERS + " ":
            cells = _cells(line, delimiter)
            named = [[place for place, cell in enumerate(cells) if re.fullmatch(name, cell, re.I)] for name in _HEADER]
            if all(len(places) == 1 for places in named):
                return _Form(index + 1, delimiter, [places[0] for places in named], len(cells))
            for places in ((0, 1, 2), (1, 2, 0)):
                if len(cells) == 3 and _label(cells[places[2]]) is not None:
                    return _Form(index, delimiter, places)
        if sum(line.lower().count(suffix) for suffix in AUDIO_SUFFIXES) > 1:
            raise UserError(f"{path}, line {index + 1}: {line[:100]!r} is not a trial. Write {_FORMS}.")
    raise UserError(f"{path} holds no trial with a label. Write one a line: {_FORMS}.")


def _key(name: str) -> str:
    """Without an audio extension, since lists name WAV files that their corpus ships as M4A."""
    name = unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in AUDIO_SUFFIXES else name


def _find(path: Path, names: Collection[str], corpus: Sequence[Utterance]) -> dict[str, list[Utterance]]:
    by_id, wanted, by_path = {u.id: u for u in corpus}, set(map(_key, names)), defaultdict(list)
    for utterance in corpus:
        whole = _key(utterance.path.as_posix())
        parts = whole.split("/")
        for end in {"/".join(parts[first:]) for first in range(len(parts))} & wanted:
            by_path[end].append(utterance)
    found = {}
    for name in names:
        matches = [by_id[name]] if name in by_id else by_path.get(_key(name), [])
        exact = [utterance for utterance in matches if name.endswith(utterance.path.suffix)]
        found[name] = exact or matches
    return {name: matches for name, matches in found.items() if matches}


def _only(path: Path, name: str, found: dict[str, list[Utterance]]) -> Utterance:
    require(name in found, f'{path} names "{name}", which is no id, file or speaker under data.root.')
    first, *others = found[name]
    if others:
        raise UserError(f'{path} names "{name}", which may be {first.id} or {others[0].id}. Write more of its path.')
    return first


def _refuse_contradictions(path: Path, trials: Trials) -> None:
    pairs = trials.claims.astype(np.int64) * len(trials.tests) + trials.tried
    both = np.intersect1d(pairs[trials.targets], pairs[~trials.targets])
    if len(both):
        enrollment, test = trials.enrollments[both[0] // len(trials.tests)], trials.tests[both[0] % len(trials.tests)]
        raise UserError(f"{path} lists {enrollment.name} and {test.name} both as a target and as a non-target.")


def _with_speakers(path: Path, trials: Trials) -> Trials:
    """Where the corpus's speakers are unknown or disagree with the list, those that its target trials link."""
    claimed, true = trials.speakers
    if all(u.speaker for u in trials.utterances):
        disagreeing = int(((claimed == true) != trials.targets).sum())
        require(
            disagreeing < len(trials),
            f"Every label in {path} is the opposite of what the corpus's speakers say. 1 stands for a target.",
        )
        if not disagreeing:
            return trials
        _log.warning("The corpus's speakers disagree with %d labels of %s. The labels are followed.", disagreeing, path)
    numbers = {utterance.id: number for number, utterance in enumerate(trials.utterances)}
    ends = [np.array([numbers[s.utterances[0].id] for s in sides]) for sides in (trials.enrollments, trials.tests)]
    links = ends[0][trials.claims[trials.targets]], ends[1][trials.tried[trials.targets]]
    graph = coo_array((np.ones(len(links[0])), links), shape=(len(numbers), len(numbers)))
    components = connected_components(graph, directed=False)[1]
    return trials.restricted(
        [replace(u, speaker=f"speaker {n}") for u, n in zip(trials.utterances, components, strict=True)]
    )
