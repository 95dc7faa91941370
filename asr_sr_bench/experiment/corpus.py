"""From the `data.*` options to utterances, and telling the user what happened to their files."""

from pytorch_lightning.utilities import rank_zero_only

from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError
from asr_sr_bench.experiment.options import DataOptions
from asr_sr_bench.experiment.session import own_file, say
from asr_sr_bench.experiment.specs import Setup
from asr_sr_bench.results.csv_files import write_csv


def read_utterances(data: DataOptions) -> list[Utterance]:
    if data.root is None:
        raise UserError("Set data.root to a folder of recordings or to a manifest file.")
    root = data.root.expanduser()
    for subset in data.download:
        from asr_sr_bench.data.download import download_librispeech

        download_librispeech(subset, root)
    utterances = read_corpus(root)
    if data.draw is not None:
        from asr_sr_bench.data.spk_sets import draw_spk_sets

        return draw_spk_sets(utterances, data.draw, data.seed)
    return utterances


def require_speakers(utterances: list[Utterance]) -> None:
    for utterance in utterances:
        if utterance.speaker is None:
            raise UserError(
                f"{utterance.path} has no speaker. Put each speaker's recordings in a folder of their own, or give a "
                "manifest with a speaker column."
            )


@rank_zero_only
def report_checks(checker: Checker, setup: Setup) -> None:
    if checker.converted:
        say(f"Converted {checker.converted} audio files to mono, 16 kHz and 16 bits on loading.")
    listing = own_file(setup, "skipped.csv")
    listing.unlink(missing_ok=True)
    if checker.skipped:
        write_csv(listing, [{"path": str(path), "problem": why} for path, why in checker.skipped.items()])
        say(f"Skipped {len(checker.skipped)} unusable audio files; they are listed in {listing}.")
