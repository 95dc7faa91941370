"""A vendor's transcripts of exported audio, as a recogniser."""

from collections.abc import Hashable
from pathlib import Path

from asr_sr_bench.batch import Batch
from asr_sr_bench.common.hashing import digest, file_digest
from asr_sr_bench.decision import Decision
from asr_sr_bench.errors import UserError
from asr_sr_bench.models.base import RecogniserError, TokenRecogniser


class Transcripts(TokenRecogniser):
    """Answers with what came back for the audio of `export=`. It has no speed, and cannot be attacked or defended.

    Args:
        source: a CSV or JSON Lines file with `id` and `text`, Kaldi's `text`, or a folder with a .txt, .srt or .vtt
            file for each id.
        partial: whether to go on if some transcripts are missing. Each is then an error, which no figure counts.

    Attributes:
        returned: the transcripts by their exported ids. The study reads them from `source`.
        exported: those ids, by utterance and by the draw of a channel that it has crossed.

    >>> model = Transcripts("returned.csv")
    """

    hears = False
    times_itself = True
    unkeyed = ("partial",)

    def __init__(self, source: str = "", partial: bool = False) -> None:
        super().__init__()
        self.source, self.partial = Path(source).expanduser() if source else None, partial
        self.returned: dict[str, Decision] = {}
        self.exported: dict[tuple[str, Hashable], str] = {}

    def fingerprint(self) -> str:
        """Covers the file, or those of the folder, where the exported audio may still lie."""
        files = [self.source, *sorted(self.source.rglob("*"))] if self.source else []
        return digest([[path.name, file_digest(path)] for path in files if path.is_file() and path.suffix != ".wav"])

    def _decisions(self, encoded: Batch) -> list[Decision]:
        return [self._recall(name, encoded.crossed) for name in encoded.ids]

    def _recall(self, utterance: str, crossed: Hashable) -> Decision:
        name = self.exported.get((utterance, crossed))
        if name is None:
            raise UserError(
                f"Stored transcripts cover only the audio that export= writes, and {utterance} is not that."
            )
        if name not in self.returned:
            raise RecogniserError(f"no transcript came back for {name}, which is {utterance}")
        return self.returned[name]
