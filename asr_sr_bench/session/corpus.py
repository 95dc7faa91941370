"""From the `data.*` options to utterances, and telling the user what happened to their files."""

from pytorch_lightning.utilities import rank_zero_only

from asr_sr_bench.common.languages import known_language, language_code
from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.options.schema import CommonOptions
from asr_sr_bench.results.csv_files import write_csv
from asr_sr_bench.results.wording import counted
from asr_sr_bench.session.session import own_file, say

_SPEAKERS_SHOWN, _NAME_SHOWN = 6, 24


def read_utterances(options: CommonOptions) -> list[Utterance]:
    data = options.data
    if data.root is None:
        raise UserError("Set data.root to a folder of recordings or to a manifest file.")
    root = data.root.expanduser()
    for subset in data.download:
        from asr_sr_bench.data.download import download_librispeech

        download_librispeech(subset, root)
    utterances = read_corpus(
        root, data.columns, data.speaker_level, None if options.dry_run else options.out / "corpus"
    )
    say(_described(utterances))
    if data.draw is not None:
        from asr_sr_bench.data.spk_sets import draw_spk_sets

        return draw_spk_sets(utterances, data.draw, data.seed)
    return utterances


def _described(utterances: list[Utterance]) -> str:
    found = f"Found {counted(len(utterances), 'utterance')}"
    speakers = sorted({utterance.speaker for utterance in utterances if utterance.speaker})
    if not speakers:
        return f"{found}."
    names = ", ".join(name[:_NAME_SHOWN] for name in speakers[:_SPEAKERS_SHOWN])
    more = ", ..." if len(speakers) > _SPEAKERS_SHOWN else ""
    return f"{found} of {counted(len(speakers), 'speaker')} ({names}{more})."


def require_speakers(utterances: list[Utterance]) -> None:
    for utterance in utterances:
        if utterance.speaker is None:
            raise UserError(
                f"{utterance.path} has no speaker. Put each speaker's recordings in a folder of their own, or give a "
                "manifest with a speaker column."
            )


@rank_zero_only
def report_checks(checker: Checker, options: CommonOptions) -> None:
    if checker.converted:
        say(f"Converted {checker.converted} audio files to mono, 16 kHz and 16 bits on loading.")
    if checker.harmed:
        path, reason = next(iter(checker.harmed.items()))
        say(
            f"Warning: averaging the channels harms the speech of {len(checker.harmed)} files, such as {path}: "
            f"{reason}. Give a manifest with a channel column (0, 1, ...)."
        )
    listing = own_file(options, "skipped.csv")
    listing.unlink(missing_ok=True)
    if checker.skipped:
        write_csv(listing, [{"path": str(path), "problem": why} for path, why in checker.skipped.items()])
        say(f"Skipped {len(checker.skipped)} unusable audio files; they are listed in {listing}.")


def language_of(utterances: list[Utterance]) -> str | None:
    """The language that the corpus names, if it names any."""
    for utterance in utterances:
        require(
            not utterance.language or known_language(utterance.language),
            f'The language of {utterance.id} is "{utterance.language}", which names none. Give a code or a name, such '
            "as de, deu or German, or set language= for the whole corpus.",
        )
    named = sorted({language_code(utterance.language) for utterance in utterances if utterance.language})
    require(
        len(named) <= 1,
        f"The corpus is in several languages ({', '.join(named[:10])}), and a recogniser is told one. Test each from a "
        "manifest of its own, or set language= to treat all as one.",
    )
    return next(iter(named), None)
