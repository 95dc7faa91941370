"""The ways in which a manifest marks its spoofs."""

import pytest

from asr_sr_bench.data.formats.manifest import read_manifest
from asr_sr_bench.errors import UserError


def read(tmp_path, text):
    (tmp_path / "meta.csv").write_text(text)
    return read_manifest(tmp_path / "meta.csv")


@pytest.mark.parametrize(
    "text, kinds",
    [
        ("path,spoof\na.wav,\nb.wav,Bonafide\nc.wav,replay\nd.wav,Replay\n", [None, None, "replay", "replay"]),
        ("path,spoof\na.wav,0\nb.wav,1.0\n", [None, "spoof"]),
        ("path,spoof\na.wav,FALSE\nb.wav,TRUE\n", [None, "spoof"]),
        ("file,speaker,label\n0.wav,Ann,bona-fide\n1.wav,Ann,spoof\n", [None, "spoof"]),
        ("path,attack,key\na.wav,-,bonafide\nb.wav,A07,spoof\n", [None, "A07"]),
    ],
)
def test_spoofs_are_found_with_their_kinds(tmp_path, text, kinds):
    utterances = read(tmp_path, text)
    assert [utterance.spoof for utterance in utterances] == kinds
    assert [dict(utterance.columns)["spoof"] for utterance in utterances] == [kind or "bonafide" for kind in kinds]


def test_a_label_that_says_real_or_fake_is_no_speaker(tmp_path):
    utterances = read(tmp_path, "path,label\na.wav,real\nb.wav,fake\n")
    assert [(utterance.speaker, utterance.spoof) for utterance in utterances] == [(None, None), (None, "spoof")]
    named = read_manifest(tmp_path / "meta.csv", {"speaker": "label"})
    assert [(utterance.speaker, utterance.spoof) for utterance in named] == [("real", None), ("fake", None)]


@pytest.mark.parametrize(
    "text",
    [
        "path,spoof\na.wav,tts\nb.wav,bonafide\nc.wav,N/A\n",
        "path,spoof\na.wav,tts\nb.wav,bonafide\nc.wav,#N/A\n",
        "file,speaker,label\n0.wav,Ann,spoof\n1.wav,Ann,spoof\n2.wav,Ann,\n",
        "file,speaker,label\n0.wav,Ann,bona-fide\n1.wav,Ann,bona-fide\n2.wav,Ann,tts\n3.wav,Ann,tts\n",
    ],
)
def test_a_row_that_is_neither_is_refused(tmp_path, text):
    with pytest.raises(UserError, match="line 4"):
        read(tmp_path, text)
