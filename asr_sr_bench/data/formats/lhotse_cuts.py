"""Lhotse's cuts. Each supervision is an utterance, and so is each cut that has none."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asr_sr_bench.audio.excerpt import Excerpt
from asr_sr_bench.common.extras import require_extra
from asr_sr_bench.data.formats.kaldi_dir import place_of
from asr_sr_bench.data.formats.manifest import check_id
from asr_sr_bench.data.labels import GENDERS
from asr_sr_bench.data.text import form_of, read_text, tidy
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require

_CUT_TYPE = re.compile(r'"type":\s*"(Mono|Multi|Mixed|Padding)?Cut"')


def holds_cuts(path: Path) -> bool:
    """Whether a file is a manifest of cuts, such as cuts_test.jsonl.gz."""
    return form_of(path) in (".jsonl", ".json") and bool(_CUT_TYPE.search(read_text(path)))


def read_cuts(path: Path) -> list[Utterance]:
    """The utterances of a manifest of cuts. No command is ever run, and nothing is fetched."""
    require_extra("lhotse")
    from lhotse import CutSet

    text = read_text(path)
    try:
        is_list = text.lstrip().startswith("[")
        records = json.loads(text) if is_list else [json.loads(line) for line in text.split("\n") if line.strip()]
        cuts = CutSet.from_dicts(records)
    except (ValueError, TypeError, KeyError, AssertionError) as error:
        raise UserError(f"Lhotse cannot read {path} as cuts ({error!r}). Write it again with CutSet.to_file.") from None
    # A supervision that lies across two cuts is in both.
    return list(dict.fromkeys(utterance for cut in cuts for utterance in _utterances(cut, path)))


def _utterances(cut: Any, path: Path) -> Iterator[Utterance]:
    from lhotse import MonoCut, MultiCut, SupervisionSegment

    where = f'{path}: the cut "{cut.id}"'
    require(
        isinstance(cut, MonoCut | MultiCut) and cut.has_recording and not _is_transformed(cut.recording),
        f"{where} is mixed, padded or perturbed, or has no recording, so no file holds its audio. Write the audio with "
        "CutSet.save_audios, and give the cuts that it returns.",
    )
    whole = SupervisionSegment(cut.id, cut.recording_id, 0, cut.duration, cut.channel)
    for segment in cut.supervisions or [whole]:
        check_id(segment.id, where)
        file, channel = _source(cut.recording, segment.channel, where, path.parent)
        start = max(round(cut.start + segment.start, 6), 0.0)
        scalars = {
            name: value for name, value in (segment.custom or {}).items() if isinstance(value, str | int | float)
        }
        yield Utterance(
            segment.id,
            file,
            tidy(str(segment.speaker)) if segment.speaker is not None else None,
            tidy(segment.text or "") or None,
            session=cut.recording_id if segment.duration < cut.recording.duration else None,
            gender=GENDERS.get((segment.gender or "").lower()),
            excerpt=Excerpt(start, round(start + segment.duration, 6), channel),
            language=segment.language,
            columns=tuple((name, str(value)) for name, value in scalars.items()),
        )


def _is_transformed(recording: Any) -> bool:
    """Resampling changes no time, and all audio is resampled anyway."""
    return any(step["name"] != "Resample" for step in recording.to_dict().get("transforms") or ())


def _source(recording: Any, channel: int | list[int], where: str, folder: Path) -> tuple[Path, int | None]:
    """The file that holds these channels of a recording, and the one to take from it unless all are wanted."""
    wanted = channel if isinstance(channel, list) else [channel]
    for source in recording.sources:
        is_whole = sorted(source.channels) == sorted(wanted)
        if not (is_whole or (len(wanted) == 1 and wanted[0] in source.channels)):
            continue
        require(source.type in ("file", "command"), f"{where} has audio of the type {source.type}. Save it to files.")
        entry = source.source if source.type == "file" else f"{source.source.rstrip(' |')} |"
        file, excerpt = place_of(entry, folder, where)
        return file, excerpt.channel if is_whole else source.channels.index(wanted[0])
    raise UserError(f"{where} needs the channels {wanted}, which are not one file's. Give it one channel.")
