"""The forms in which transcripts come back."""

import pytest

from asr_sr_bench.data.transcripts import read_transcripts
from asr_sr_bench.errors import UserError

A, B = "clip-00000000000000aa", "clip-00000000000000bb"
SAID = "Take it twice, R&D says: 20"
SRT = "1\n00:00:01,000 --> 00:00:02,500\n<i>Take it\ntwice,</i>\n\n2\n00:01:03,000 --> 00:01:04,000\nR&D says:\n20\n"
VTT = (
    "WEBVTT\n\nNOTE made by hand\n\nfirst\n00:01.000 --> 00:02.500 align:start\n<v Ann>Take it\ntwice,\n\n"
    "01:03.000 --> 01:04.000\nR&amp;D says:\n20\n"
)


def read(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return read_transcripts(tmp_path if "clip" in name else tmp_path / name)


@pytest.mark.parametrize(
    "files",
    [
        {"back.csv": f'id,path,text\n{A},{A}.wav,"{SAID}"\n{B},{B}.wav,\n'},
        {"back.csv": f"\ufeffOrder 12;\r\nFile name;Transcript\r\nC:\\in\\{A.upper()}.wav;{SAID}\r\n{B};\r\n;\r\n"},
        {"back.tsv": f"{A}\t{SAID}\n{B}\t\n"},
        {"back.jsonl": f'{{"id": "{A}", "text": "{SAID}"}}\n{{"id": "{B}", "text": ""}}\n'},
        {"text": f"{A} {SAID}\n{B}\n"},
        {f"{A}.wav.txt": "Speaker 1: Take it twice,\nSpeaker 2: R&D says: 20\n", f"{B}.txt": ""},
        {f"{A}.srt": SRT, f"{A}.txt": SAID, f"{B}.srt": ""},
        {f"{A}_en.vtt": VTT, f"{B}.vtt": "WEBVTT\n"},
    ],
)
def test_every_form_gives_the_same_words(tmp_path, files):
    assert {name: decision.answer for name, decision in read(tmp_path, files).items()} == {A: SAID, B: ""}


@pytest.mark.parametrize("files", [{f"{A}.srt": SRT}, {f"{A}.vtt": VTT}])
def test_subtitles_keep_their_times(tmp_path, files):
    assert read(tmp_path, files)[A].passages == ((1, 2.5, "Take it twice,"), (63, 64, "R&D says: 20"))


def test_a_null_text_is_no_transcript(tmp_path):
    assert list(read(tmp_path, {"a.jsonl": f'{{"id": "{A}", "text": null}}\n{{"id": "{B}", "text": ""}}'})) == [B]


def test_the_transcript_of_four_hours_fits_a_cell(tmp_path):
    assert len(read(tmp_path, {"back.csv": f'id,text\n{A},"{"well, " * 40_000}"\n'})[A].answer.split()) == 40_000


@pytest.mark.parametrize(
    "files, cause",
    [
        ({"back.csv": f"id,path\n{A},{A}.wav\n"}, "has no transcripts"),
        ({"back.csv": f"id,text\n{A},yes, no\n"}, "line 2: 3 cells"),
        ({"back.csv": f"id,text\n{A}\n"}, "line 2: 1 cells"),
        ({"back.csv": f"id,text\n{A},yes\nand then,no\n"}, 'line 3: "and then" is no id'),
        ({"back.csv": f"id,text\n{A},yes\n{A},no\n"}, "line 3.*twice"),
        ({"back.csv": f"id,text\n{A},#NAME?\n"}, "line 2.*spreadsheet's error"),
        ({"back.csv": f'id,text\n{A},"yes\n{B},no"\n'}, "rows have run together"),
        ({"text": f"{A} yes\nand no\n"}, "line 2.*starts with no id"),
        ({f"{A}.txt": SRT}, "holds times among its words"),
        ({f"{A}.txt": "no", f"{A}.srt": SRT}, "different transcripts"),
        ({f"{A}.srt": "just words"}, "not a valid .srt file"),
        ({f"{A}.srt": SRT.replace("00:01:03,000", "later")}, "broken cue"),
        ({f"{A}.vtt": VTT + "\nand more words\n"}, "1 of its blocks are no cues"),
    ],
)
def test_bad_transcripts_are_refused_with_their_cause(tmp_path, files, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, files)
