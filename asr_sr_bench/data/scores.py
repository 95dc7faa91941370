"""Scores that a countermeasure or a verifier gave elsewhere, with their keys."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asr_sr_bench.data.keys import Keys, each, evaluated, keys_of, places, without_codec
from asr_sr_bench.data.labels import SPOOF
from asr_sr_bench.data.layouts import without_audio_suffix
from asr_sr_bench.data.listing import Listing, listing_of
from asr_sr_bench.data.text import read_lines
from asr_sr_bench.errors import UserError, require

_SCORES = ("score", "cm", "asv", "sasv")


@dataclass(frozen=True, eq=False)
class Scores(Keys):
    """Keys with their scores.

    Attributes:
        values: finite numbers as the file has them, under those of "cm", "asv" and "sasv" that it fills.
    """

    values: dict[str, np.ndarray]


def read_scores(path: Path, keys: Path | None = None) -> Scores:
    """The rows of a score file, which holds its own keys or else takes them from the list `keys`.

    For example, `read_scores(Path("scores.tsv"), Path("ASVspoof5.eval.track_1.tsv")).values["cm"]`.
    """
    scored = _read(path)
    if keys is None:
        scored = listed = evaluated(scored)
    else:
        scored, listed = _joined(scored, _read(keys))
    found = keys_of(listed)
    if keys is None and found.clips is not None and (found.speakers is not None or not found.is_verification):
        places(listed, _names(listed, found.is_verification))
    if keys is not None and "key" in scored.columns:
        own = keys_of(scored)
        disagrees = (own.labels == SPOOF) != (found.labels == SPOOF)
        if own.is_verification and found.is_verification:
            disagrees = own.labels != found.labels
        scored.refuse(disagrees, "key", f"But {keys} says otherwise. Give the list that these scores are of.")
    speakers = None if found.speakers is None else each(without_codec, found.speakers)
    values = _values(scored, "asv" if found.is_verification else "cm")
    return Scores(found.labels, found.attacks, found.clips, speakers, found.columns, values)


def _read(path: Path) -> Listing:
    return listing_of(path, read_lines(path))


def _names(listing: Listing, with_speakers: bool) -> list[str]:
    """What tells each row from the others: its clip, after its claimed speaker if that matters."""
    require("clip" in listing.columns, f"{listing.path} names no clips, so its rows cannot be matched with others.")
    clips = list(map(without_audio_suffix, listing.columns["clip"]))
    if not with_speakers:
        return clips
    require("speaker" in listing.columns, f"{listing.path} must name each trial's claimed speaker, and then its clip.")
    return list(map(" ".join, zip(listing.columns["speaker"], clips, strict=True)))


def _joined(scored: Listing, listed: Listing) -> tuple[Listing, Listing]:
    """Both lists, row for row in the order of the scores. Only scores outside the subset `eval` are left out."""
    wanted = evaluated(listed)
    with_speakers = keys_of(wanted).is_verification
    key_rows, names = places(listed, _names(listed, with_speakers)), _names(scored, with_speakers)
    places(scored, names)
    rows = np.array([key_rows.get(name, -1) for name in names])
    scored.refuse(rows < 0, "clip", f"{listed.path} has no key for this line. Give the list that these scores are of.")
    unscored = np.flatnonzero(~np.isin(wanted.lines, listed.lines[rows]))
    if len(unscored):
        raise UserError(
            f"{scored.path} has no score for {len(unscored)} rows of {listed.path}, such as "
            f"{wanted.columns['clip'][unscored[0]]} on line {wanted.lines[unscored[0]]}. Score them, or take them out."
        )
    kept = np.isin(listed.lines[rows], wanted.lines)
    return scored.select(kept), listed.select(rows[kept])


def _values(listing: Listing, unnamed: str) -> dict[str, np.ndarray]:
    """ASVspoof 5 fills a column with "-" if a system has no such score."""
    fields = [field for field in _SCORES if field in listing.columns and set(listing.columns[field]) - {"-", ""}]
    require(fields, f"{listing.path} holds no scores. Name their column score, cm-score, asv-score or sasv-score.")
    require(
        "score" not in fields or len(fields) == 1,
        f'{listing.path} has a column "score" beside other scores. Name it cm-score, asv-score or sasv-score.',
    )
    return {unnamed if field == "score" else field: _numbers(listing, field) for field in fields}


def _numbers(listing: Listing, field: str) -> np.ndarray:
    """A comma is a decimal one only if no score has a point, and not all could be thousands."""
    cells = listing.columns[field]
    decimals = {len(cell.partition(",")[2]) for cell in cells if "," in cell}
    has_decimal_commas = decimals and decimals != {3} and not any("." in cell for cell in cells)
    written = (cell.replace(",", ".") for cell in cells) if has_decimal_commas else cells
    numbers = np.fromiter(map(_number, written), float, len(cells))
    listing.refuse(~np.isfinite(numbers), field, "Write a finite number, such as -1.5.")
    return numbers


def _number(cell: str) -> float:
    try:
        return float(cell.replace("−", "-"))
    except ValueError:
        return math.nan
