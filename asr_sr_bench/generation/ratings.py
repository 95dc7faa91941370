"""Listeners' ratings files, and the table of mean opinion scores."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from statistics import fmean, pstdev

from asr_sr_bench.common.files import write_text
from asr_sr_bench.common.records import Row
from asr_sr_bench.data.manifest_rows import Form, read_rows
from asr_sr_bench.data.table import column_key, whole_number
from asr_sr_bench.data.text import folded, read_text, tidy
from asr_sr_bench.errors import require
from asr_sr_bench.generation.statistics import spread

CODE_PREFIX = "clip-"
_COLUMNS = ("Participant_ID", "Folder", "File", "MOS_Technical", "MOS_Semantic")
_TABLE = Form({name: column_key(name) for name in _COLUMNS}, _COLUMNS, ",".join(_COLUMNS), optional=_COLUMNS[3:])
_KEPT = Path("store", "ratings.json")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rating:
    """One listener's scores for one clip, from 1 to 5. None is a question that was left open."""

    listener: str
    sentence: str
    condition: str
    technical: int | None
    semantic: int | None


def read_ratings(paths: Sequence[Path], conditions: Mapping[str, str], out: Path | None = None) -> list[Rating]:
    """The ratings in files, or in the CSV files of folders. A row that is given twice counts once.

    A listener may hand in several saves: an answer in one fills a blank in another.

    Args:
        conditions: by the codes of the blind page. Any other `File` is taken as the name of its condition,
            in the spelling that came first.
        out: a run folder, whose kept ratings come before these.
    """
    given = [entry for path in _files(paths) for entry in _ratings(path, conditions)]
    require(given or not paths, f"{', '.join(map(str, paths))} holds no ratings. Give the listeners' files.")
    return _merged([*_kept(out), *given])


def keep_ratings(out: Path, ratings: Sequence[Rating]) -> None:
    """Write all of a run folder's ratings, for later runs to add to."""
    write_text(out / _KEPT, json.dumps(list(map(astuple, ratings))))


def ratings_table(ratings: Sequence[Rating], numeric: bool = False) -> list[Row]:
    """A row a condition: the mean and the population's standard deviation of each question, as one text or apart.

    Sentences differ in how they are rated, so a question counts only those that have a score in every condition.
    """
    conditions = sorted({rating.condition for rating in ratings})
    rows: dict[str, Row] = {}
    for condition in conditions:
        listeners = {rating.listener for rating in ratings if rating.condition == condition}
        rows[condition] = {"Condition": condition, "Listeners": len(listeners)}
    for question in ("Technical", "Semantic"):
        answers: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))  # by sentence and condition
        for rating in ratings:
            if score := getattr(rating, question.lower()):
                answers[rating.sentence][rating.condition].append(score)
        shared = [sentence for sentence in answers.values() if len(sentence) == len(conditions)]
        for condition, row in rows.items():
            scores = [score for sentence in shared for score in sentence[condition]]
            row |= {f"{question} ratings": len(scores), question: spread(scores, 2)}
            if numeric and scores:
                row |= {question: fmean(scores), f"{question} deviation": pstdev(scores)}
    return list(rows.values())


def _kept(out: Path | None) -> list[tuple[Rating, str]]:
    if out is None or not (out / _KEPT).exists():
        return []
    where = f"the ratings that {out / _KEPT} keeps, which you can delete to start afresh"
    return [(Rating(*row), where) for row in json.loads((out / _KEPT).read_bytes())]


def _ratings(path: Path, conditions: Mapping[str, str]) -> Iterator[tuple[Rating, str]]:
    """Each of a file's ratings, with where it stands."""
    rows = read_rows(path, _TABLE) if read_text(path).strip() else []
    if not rows:
        _log.warning("%s holds no ratings, and is passed over.", path)
    for row in rows:
        where = row.where
        listener, sentence, clip, *scores = (whole_number(tidy(row[column])) for column in _COLUMNS)
        for column, value in zip(_COLUMNS, (listener, sentence, clip), strict=False):
            require(value, f"{where}: {column} is empty. Fill it in, or remove the row.")
        require(
            clip.lower() in conditions or not clip.lower().startswith(CODE_PREFIX),
            f'{where}: "{clip}" is not on any page that was made in this run folder. Give the out= of the run '
            "that made the page.",
        )
        technical, semantic = (_score(*pair, where) for pair in zip(scores, _COLUMNS[3:], strict=True))
        yield Rating(listener, sentence, conditions.get(clip.lower(), clip), technical, semantic), where


def _merged(entries: Sequence[tuple[Rating, str]]) -> list[Rating]:
    """One rating for each listener, sentence and condition. Two that contradict each other are refused."""
    found: dict[tuple[str, ...], tuple[Rating, str]] = {}
    spellings: dict[str, str] = {}
    listeners: dict[str, str] = {}
    for written, where in entries:
        listener = listeners.setdefault(folded(written.listener), written.listener)
        condition = spellings.setdefault(folded(written.condition).rstrip("."), written.condition)
        rating, key = replace(written, listener=listener, condition=condition), (listener, written.sentence, condition)
        earlier, first = found.get(key, (rating, where))
        require(
            _filled(earlier, rating) == _filled(rating, earlier),
            f'{where}: listener "{listener}" rated this clip differently in {first}. Keep one of the two rows, or '
            "give another ID to another person.",
        )
        found[key] = _filled(earlier, rating), first
    return [rating for rating, _ in found.values()]


def _filled(rating: Rating, other: Rating) -> Rating:
    return replace(rating, technical=rating.technical or other.technical, semantic=rating.semantic or other.semantic)


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in (path.expanduser() for path in paths):
        inside = sorted(path.glob("[!.]*.[cC][sS][vV]")) if path.is_dir() else [path]
        require(inside, f"{path} holds no CSV files. Put the listeners' files there.")
        yield from inside


def _score(text: str, column: str, where: str) -> int | None:
    require(
        re.fullmatch("[1-5]?", text),
        f'{where}: {column} is "{text}". Give a whole number from 1 to 5, or leave the cell empty.',
    )
    return int(text) if text else None
