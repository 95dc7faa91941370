"""One recording of a corpus."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from asr_sr_bench.audio.excerpt import WHOLE, Excerpt, source_text
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.data.labels import BONAFIDE


@dataclass(frozen=True)
class Claim:
    """Whom the test side of a trial claims to be, and whether that is true."""

    enrollment: str
    speaker: str
    true: bool


@dataclass(frozen=True, slots=True)
class Utterance:
    """One recording, with all that its corpus says of it.

    Attributes:
        id: unique within the corpus, and the same wherever the corpus is moved.
        session: recordings that share it share microphone and room (a LibriSpeech chapter).
        split: "train", "validation" or "test", where the corpus itself says so.
        role: "background", "enroll", "test" or "imposter", where the corpus itself says so.
        samples, digest: length at 16 kHz and a hash of the decoded audio; filled in when the file is checked.
        spectral_hash: filled in with them; unlike the digest, it is nearly the same for a rescaled or re-encoded copy.
        excerpt: the stretch and the channel of the file that it is.
        columns: whatever else its manifest's row says, by column.
        claim: if it is the test side of a trial.
        spoof: the kind of attack that made it, such as "A07", or None if it is bona fide. A spoof's speaker is the
            one whom it imitates.
        packed_in: the Parquet file that holds its audio. The file at `path` is then written when it is checked.
    """

    id: str
    path: Path
    speaker: str | None = None
    text: str | None = None
    session: str | None = None
    gender: str | None = None
    split: str | None = None
    role: str | None = None
    samples: int = 0
    digest: str = ""
    spectral_hash: str = ""
    excerpt: Excerpt = WHOLE
    language: str | None = None
    columns: tuple[tuple[str, str], ...] = ()
    claim: Claim | None = None
    spoof: str | None = None
    packed_in: Path | None = None

    @property
    def source(self) -> str:
        """Where a checked utterance's audio is, for results."""
        return source_text(self.path.resolve(), self.excerpt)

    def labelled(self, spoof: str | None) -> Self:
        """The utterance as a spoof of this kind, or as bona fide. Its column `spoof` says the same, for groups."""
        others = (column for column in self.columns if column[0] != "spoof")
        return replace(self, spoof=spoof, columns=(*others, ("spoof", spoof or BONAFIDE)))

    def cut(self, seconds: float) -> Self:
        """The start of a checked utterance, which has to be checked again."""
        if self.samples <= seconds * SAMPLE_RATE:
            return self
        return replace(self, excerpt=replace(self.excerpt, end=self.excerpt.start + seconds, slack=0.0))
