"""Number and tense of English words in context. HanTa gives the BNC's C5 tags, and lemminflect the forms."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

_CONTRACTION = re.compile(r"(.+?)(n't|'s|'re|'m|'ve|'ll|'d)")
_PRESENT = ("VVB", "VVZ", "VBB", "VBZ", "VHB", "VHZ", "VDB", "VDZ", "VM0")
_TAKES_INFINITIVE = ("TO0", "VM0", "VDB", "VDZ", "VDD")
_AUXILIARIES = {
    "was": ("am", "'m", "is", "'s"),
    "were": ("are", "'re"),
    "had": ("has", "have", "'ve"),
    "could": ("can", "ca"),
    "would": ("will", "wo", "'ll"),
    "should": ("shall", "sha"),
    "might": ("may",),
}
_PAST = {present: past for past, forms in _AUXILIARIES.items() for present in forms}


def other_number(words: Sequence[str], terms: Sequence[str]) -> list[str]:
    """Each term that is a common noun where it stands becomes plural, or singular if it was plural."""
    changed = []
    for word, pieces in zip(words, _tagged(words), strict=True):
        tag = pieces[0][1] if word in terms and len(pieces) == 1 else None
        if tag == "NN1":
            word = _form(word, "NNS") or word
        elif tag == "NN2":
            word = _lemma(word, "NOUN") or word
        changed.append(word)
    return changed


def simple_past(words: Sequence[str]) -> list[str]:
    """Finite verbs, modals and imperatives go into the past. Infinitives and participles stay."""
    changed: list[str] = []
    before: list[str] = []
    for word, pieces in zip(words, _tagged(words), strict=True):
        written = ""
        for piece, tag in pieces:
            # The tagger often takes an imperative for an infinitive.
            opens_clause = not before or before[-1] == "CJC"
            imperative = tag == "VVI" and opens_clause and not set(before) & set(_TAKES_INFINITIVE)
            past = _past(piece, tag) if tag in _PRESENT or imperative else piece
            written += f" {past}" if written and past != piece else past
            before.append(tag)
        changed += written.split() or [word]
    return changed


def _past(verb: str, tag: str) -> str:
    if (verb, tag) == ("'s", "VHZ"):
        return "had"
    if verb in _PAST or tag in ("VM0", "VBB", "VBZ"):
        return _PAST.get(verb, verb)
    return _form(_lemma(verb, "VERB") or verb, "VBD") or verb


def _lemma(word: str, part: str) -> str | None:
    """None for a word that the dictionary lacks: a guessed form may be no word at all."""
    import lemminflect

    return next(iter(lemminflect.getLemma(word, part, lemmatize_oov=False)), None)


def _form(lemma: str, tag: str) -> str | None:
    import lemminflect

    return next(iter(lemminflect.getInflection(lemma, tag, inflect_oov=False)), None)


def _tagged(words: Sequence[str]) -> list[list[tuple[str, str]]]:
    """Each word's pieces with their tags; "don't" has two."""
    pieces = [match.groups() if (match := _CONTRACTION.fullmatch(word)) else (word,) for word in words]
    tokens = [piece for word in pieces for piece in word]
    tags = iter(_tagger().tag_sent([*tokens, "."], taglevel=0, casesensitive=False))
    return [[(piece, next(tags)) for piece in word] for word in pieces]


@cache
def _tagger() -> Any:
    from HanTa.HanoverTagger import HanoverTagger

    # The model is a pickle, and a bare name would be looked for in the working directory first.
    return HanoverTagger(str(files("HanTa") / "morphmodel_en.pgz"))
