"""Between text and the labels of a CTC model."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from transformers import Wav2Vec2CTCTokenizer

from asr_sr_bench.errors import require

_INVISIBLE = "\u200d\u2060\u00ad\ufeff\u200e\u200f"
"""Joiners, the soft hyphen and marks of direction, which stand inside a word and do not split it."""


class Spelling:
    """Labels that read back as their text, or a refusal. A tokenizer alone writes <unk> for what it cannot spell.

    Args:
        outputs: how many labels the network has. A tokenizer may know more.
    """

    def __init__(self, tokenizer: Any, blank: int, outputs: int) -> None:
        self._tokenizer = tokenizer
        self._silent = {
            blank,
            tokenizer.pad_token_id,
            tokenizer.unk_token_id,
            tokenizer.bos_token_id,
            tokenizer.eos_token_id,
        }
        self._labels = set(range(outputs)) - self._silent
        vocabulary = sorted(tokenizer.get_vocab().items(), key=lambda item: (-len(item[0]), item[0]))
        self._pieces = {p: label for p, label in vocabulary if label in self._labels and not p.startswith(("<", "["))}
        self._longest_piece = re.compile("|".join(map(re.escape, self._pieces)))
        self._alphabet = set("".join(self._pieces))

    @property
    def delimiter(self) -> int | None:
        """The label that stands between words, if there is one."""
        return self._pieces.get(getattr(self._tokenizer, "word_delimiter_token", ""))

    def text(self, labels: Sequence[int]) -> str:
        spoken = [label for label in labels if label not in self._silent]
        return " ".join(self._tokenizer.decode(spoken, group_tokens=False, clean_up_tokenization_spaces=False).split())

    def written(self, text: str) -> str:
        """In the vocabulary's case and Unicode form, with spaces for the punctuation that it lacks."""
        text = "".join(c for c in text if c in self._alphabet or c not in _INVISIBLE)
        if not any(map(str.islower, self._alphabet)):
            text = text.upper()
        elif not any(map(str.isupper, self._alphabet)):
            text = text.lower()
        if not self._alphabet.issuperset(text.replace(" ", "")):
            text = "".join(map(self._known_form, unicodedata.normalize("NFC", text.replace("’", "'"))))
        unknown = sorted({c for c in text if unicodedata.category(c)[0] in "LMN"} - self._alphabet)
        require(
            not unknown,
            f'the recogniser cannot write {", ".join(unknown)} in "{text}". Spell the words with its own letters.',
        )
        return " ".join("".join(c if c in self._alphabet else " " for c in text).split())

    def labels(self, text: str) -> list[int]:
        written = self.written(text)
        labels = self._encode(written)
        letters = ["".join(filter(str.isalnum, side.lower())) for side in (written, self.text(labels))]
        require(
            self._labels.issuperset(labels) and letters[0] == letters[1],
            f'the recogniser\'s tokenizer turns "{written}" into "{self.text(labels)}". Use words that it can spell.',
        )
        return labels

    def _known_form(self, letter: str) -> str:
        forms = [letter, letter.lower(), letter.upper(), letter.replace("'", "’")]
        forms += [unicodedata.normalize("NFD", form) for form in forms]
        return next(filter(self._alphabet.issuperset, forms), letter)

    def _encode(self, written: str) -> list[int]:
        if not isinstance(self._tokenizer, Wav2Vec2CTCTokenizer):
            return self._tokenizer.encode(written, add_special_tokens=False, verbose=False)
        # This tokenizer's do_lower_case writes capitals, and it drops the spaces beside a piece of several letters.
        delimiter = self._tokenizer.word_delimiter_token
        delimited = written.replace(" ", delimiter) if delimiter in self._pieces else written
        return [self._pieces[piece] for piece in self._longest_piece.findall(delimited)]
