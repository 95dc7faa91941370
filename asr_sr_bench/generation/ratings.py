"""Listeners' ratings files, and the table of mean opinion scores."""

import json
import logging
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from statistics import fmean, pstdev

from asr_sr_bench.data.table import DELIMITERS, MAX_TITLE_LINES, column_key, records_of
from asr_sr_bench.data.text import read_text, tidy
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.files import write_text
from asr_sr_bench.generation.statistics import spread
from asr_sr_bench.records import Row

CODE_PREFIX = "clip-"
_COLUMNS = ("Participant_ID", "Folder", "File", "MOS_Technical", "MOS_Semantic")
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


def read_ratings(paths: Sequence[Path], conditions: Mapping[str, str]) -> list[Rating]:
    """The ratings in files, or in the CSV files of folders. A row that is given twice counts once.

    A listener may hand in several saves: an answer in one fills a blank in another.

    Args:
        conditions: by the codes of the blind page. Any other `File` is taken as the name of its condition,
            in the spelling that came first.
    """
    found: dict[tuple[str, ...], tuple[Rating, str]] = {}
    spellings: dict[str, str] = {}
    listeners: dict[str, str] = {}
    for path in _files(paths):
        rows = list(_rows(path))
        if not rows:
            _log.warning("%s holds no ratings, and is passed over.", path)
        for where, (listener, sentence, clip, *scores) in rows:
            for column, value in zip(_COLUMNS, (listener, sentence, clip), strict=False):
                require(value, f"{where}: {column} is empty. Fill it in, or remove the row.")
            require(
                clip.lower() in conditions or not clip.lower().startswith(CODE_PREFIX),
                f'{where}: "{clip}" is not on any page that was made in this run folder. Give the out= of the run '
                "that made the page.",
            )
            clip = spellings.setdefault(_folded(clip).rstrip("."), clip)
            listener = listeners.setdefault(_folded(listener), listener)
            technical, semantic = (_score(*pair, where) for pair in zip(scores, _COLUMNS[3:], strict=True))
            rating = Rating(listener, sentence, conditions.get(clip.lower(), clip), technical, semantic)
            earlier, first = found.get((listener, sentence, clip), (rating, where))
            require(
                _filled(earlier, rating) == _filled(rating, earlier),
                f'{where}: listener "{listener}" rated this clip differently in {first}. Keep one of the two rows.',
            )
            found[listener, sentence, clip] = _filled(earlier, rating), first
    require(found or not paths, f"{', '.join(map(str, paths))} holds no ratings. Give the listeners' files.")
    return [rating for rating, _ in found.values()]


def keep_ratings(out: Path, given: Sequence[Rating]) -> list[Rating]:
    """Those given, which replace the run folder's; or else those that it was last given."""
    if given:
        write_text(out / _KEPT, json.dumps(list(map(astuple, given))))
    return [Rating(*row) for row in json.loads((out / _KEPT).read_bytes())] if (out / _KEPT).exists() else []


def ratings_table(ratings: Sequence[Rating], numeric: bool = False) -> list[Row]:
    """A row a condition: the mean and the population's standard deviation of each question, as one text or apart."""
    rows = []
    for condition in sorted({rating.condition for rating in ratings}):
        own = [rating for rating in ratings if rating.condition == condition]
        row: Row = {"Condition": condition, "Listeners": len({rating.listener for rating in own})}
        for question in ("Technical", "Semantic"):
            scores = [score for rating in own if (score := getattr(rating, question.lower()))]
            row |= {f"{question} ratings": len(scores), question: spread(scores, 2)}
            if numeric and scores:
                row |= {question: fmean(scores), f"{question} deviation": pstdev(scores)}
        rows.append(row)
    return rows


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _filled(rating: Rating, other: Rating) -> Rating:
    return replace(rating, technical=rating.technical or other.technical, semantic=rating.semantic or other.semantic)


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in (path.expanduser() for path in paths):
        inside = sorted(path.glob("[!.]*.[cC][sS][vV]")) if path.is_dir() else [path]
        require(inside, f"{path} holds no CSV files. Put the listeners' files there.")
        yield from inside


def _score(text: str, column: str, where: str) -> int | None:
    require(
        re.fullmatch(r"([1-5]([.,]0+)?)?", text),
        f'{where}: {column} is "{text}". Give a whole number from 1 to 5, or leave the cell empty.',
    )
    return int(text[0]) if text else None


def _rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Where each row is, and its cells in the order of `_COLUMNS`."""
    lines, wanted = read_text(path).split("\n"), [column_key(name) for name in _COLUMNS]
    if not any(map(str.strip, lines)):
        return
    headers = (
        (index, delimiter)
        for index, line in enumerate(lines[:MAX_TITLE_LINES])
        for delimiter in DELIMITERS
        if set(wanted) <= set(map(column_key, line.split(delimiter)))
    )
    if (found := next(headers, None)) is None:
        raise UserError(f"{path} has no header row with the columns {', '.join(_COLUMNS)}. Give a CSV file with them.")
    records = records_of(path, lines, *found)
    _, header = next(records)
    keys = [column_key(name) for name in header]
    for name, key in zip(_COLUMNS, wanted, strict=True):
        require(keys.count(key) == 1, f'{path} must have one column named "{name}", and has {keys.count(key)}.')
    width = max(position for position, name in enumerate(header) if name) + 1
    for number, cells in records:
        if any(cells) and [column_key(cell) for cell in cells] != keys:
            require(
                not any(cells[width:]),
                f"{path}, line {number}: {len(cells)} cells, but the header has {width}. Put double quotes round a "
                f"cell that contains {found[1]!r}.",
            )
            padded = cells + [""] * width
            yield f"{path}, line {number}", [tidy(padded[keys.index(key)]) for key in wanted]
