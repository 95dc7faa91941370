"""What a list says that each of its clips or trials is: bona fide, a target, a non-target, or a spoof of some kind."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from asr_sr_bench.data.labels import BONAFIDE, KEYS, NO_ATTACK, NONTARGET, SPOOF, TARGET
from asr_sr_bench.data.listing import FIELDS, Listing
from asr_sr_bench.data.table import whole_number
from asr_sr_bench.errors import UserError, require

_SASV_LABELS = {"1": TARGET, "2": NONTARGET, "0": SPOOF, "3": SPOOF}
"""The labels of ASVspoof 5's fusion tool. Under any other heading, a number may stand for either class."""
_CODEC_SUFFIX = re.compile(r"(LA_\w+)-\w+-\w+")
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Keys:
    """The rows of a list of keys. Each array holds text, with one entry a row.

    Attributes:
        labels: "bonafide" or "spoof" for a countermeasure; "target", "nontarget" or "spoof" for a verifier.
        attacks: a spoof's kind, which is "spoof" if the list gives none. It is empty for bona fide speech.
        clips, speakers: None where the list names none. A trial's speaker is the claimed one.
        columns: whatever else the list says, such as the codec.
    """

    labels: np.ndarray
    attacks: np.ndarray
    clips: np.ndarray | None
    speakers: np.ndarray | None
    columns: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_verification(self) -> bool:
        return not {TARGET, NONTARGET}.isdisjoint(self.labels)


def each(function: Callable[[str], object], column: np.ndarray) -> np.ndarray:
    """`function` of each cell, which is called once for each different one."""
    return np.array(list(map(cache(function), column)), object)


def evaluated(listing: Listing) -> Listing:
    """The rows of ASVspoof 2021's subset `eval`, on which its results are given. Any other list stays whole."""
    if "subset" not in listing.columns:
        return listing
    subsets = each(str.lower, listing.columns["subset"])
    kept = subsets == "eval"
    if kept.all() or not kept.any():
        return listing
    others = set(subsets[~kept])
    if listing.headings and others.isdisjoint(("progress", "hidden")):
        return listing
    known = each(lambda subset: subset in ("eval", "progress", "only_speech") or subset.startswith("hidden"), subsets)
    listing.refuse(~known.astype(bool), "subset", "Write eval, progress or hidden.")
    _log.warning("Passing over %d rows of %s that are not in the subset eval.", (~kept).sum(), listing.path)
    return listing.select(kept)


def keys_of(listing: Listing) -> Keys:
    """The checked keys of a list. For example, `keys_of(listing_of(path, lines)).labels`."""
    columns = listing.columns
    require("key" in columns, f"{listing.path} does not say which rows are spoofs. Give the list that has the keys.")
    labels = _labels(listing)
    others = {name: own for name, own in columns.items() if name not in FIELDS and not set(own) <= {"-", ""}}
    keys = Keys(labels, _attacks(listing, labels), columns.get("clip"), columns.get("speaker"), others)
    for field in columns.keys() & {"clip", "speaker"}:
        is_blank = np.array([cell in ("", "#N/A") for cell in columns[field]])
        listing.refuse(is_blank, field, "Write its name.")
    if keys.is_verification:
        listing.refuse(labels == BONAFIDE, "key", "Other rows are a verifier's, so write target or nontarget.")
    return keys


def _labels(listing: Listing) -> np.ndarray:
    known = KEYS | (_SASV_LABELS if listing.headings.get("key") == "sasvlabel" else {})
    labels = each(lambda cell: known.get(whole_number(cell).lower(), ""), listing.columns["key"])
    listing.refuse(labels == "", "key", "Write bonafide or spoof; for a verifier, target, nontarget or spoof.")
    return labels


def _attacks(listing: Listing, labels: np.ndarray) -> np.ndarray:
    spoofs = labels == SPOOF
    attacks = np.array(["", SPOOF], object)[spoofs.astype(int)]
    if "attack" in listing.columns:
        written = listing.columns["attack"]
        words = each(str.lower, written)
        named = each(lambda word: word not in NO_ATTACK, words).astype(bool)
        listing.refuse(named & ~spoofs, "attack", "But the key says that it is no spoof. Mend one of them.")
        listing.refuse((words == BONAFIDE) & spoofs, "attack", "But the key says that it is a spoof. Mend one of them.")
        spellings: dict[str, str] = {}
        attacks[named] = each(lambda kind: spellings.setdefault(kind.lower(), kind), written[named])
    return attacks


def places(listing: Listing, names: list[str]) -> dict[str, int]:
    """The row of each of `names`, which has one entry a row. A name that is there twice is refused."""
    found = dict(zip(names, range(len(names)), strict=True))
    if len(found) < len(names):
        row = next(row for row, name in enumerate(names) if found[name] != row)
        lines = listing.lines[row], listing.lines[found[names[row]]]
        raise UserError(
            f"{listing.path}, lines {lines[0]} and {lines[1]}: {names[row]} is listed twice. Keep one line."
        )
    return found


def without_codec(name: str) -> str:
    """A name without the codec and the route that ASVspoof 2021's trials add to it.

    >>> without_codec("LA_0007-alaw-ita_tx")
    'LA_0007'
    """
    found = _CODEC_SUFFIX.fullmatch(name)
    return found[1] if found else name
