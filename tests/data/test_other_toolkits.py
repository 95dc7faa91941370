"""Parquet files, Lhotse's cuts and STM references give the very samples that their own toolkits would."""

import io
import json

import numpy as np
import pyarrow
import pytest
import soundfile
from lhotse import AudioSource, CutSet, Recording, RecordingSet, SupervisionSegment, SupervisionSet, fastcopy
from pyarrow import parquet

from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.errors import UserError

CALL = np.random.default_rng(0).integers(-9000, 9000, (48_000, 2)) / 32768


def samples(utterance):
    return read_audio(utterance.path, utterance.excerpt).numpy()


def write_shard(path, rows, features=None):
    path.parent.mkdir(exist_ok=True)
    description = {"huggingface": json.dumps({"info": {"features": features or {}}})}
    parquet.write_table(pyarrow.Table.from_pylist(rows).replace_schema_metadata(description), path, 3)


def embedded(clip):
    file = io.BytesIO()
    soundfile.write(file, clip, 16000, format="FLAC")
    return {"bytes": file.getvalue(), "path": "somewhere/else.flac"}


def test_parquet_gives_its_embedded_audio_with_splits_and_the_names_of_classes(tmp_path):
    classes = {"gender": {"names": ["male", "female"], "_type": "ClassLabel"}}
    for side, split in enumerate(("test", "train")):
        row = {"id": 7, "audio": embedded(CALL[:, side]), "text": "Hello", "speaker_id": 19, "gender": side}
        write_shard(tmp_path / "data" / f"{split}-00000-of-00001.parquet", [row | {"end_time": 1.5}], classes)
    corpus = read_corpus(tmp_path / "data", scratch=tmp_path / "run")
    assert [(u.speaker, u.text, u.gender, u.split) for u in corpus] == [
        ("19", "Hello", "M", "test"),
        ("19", "Hello", "F", "train"),
    ]
    assert np.array_equal(np.stack(list(map(samples, Checker(1, False).check(corpus))), axis=1), CALL)
    assert corpus == read_corpus(tmp_path / "data", scratch=tmp_path / "run")


def test_only_the_rows_that_are_checked_are_unpacked(tmp_path):
    clips = np.split(CALL[:8000, 0], 10)
    write_shard(tmp_path / "a.parquet", [{"audio": embedded(clip)} for clip in clips])
    corpus = read_corpus(tmp_path / "a.parquet", scratch=tmp_path / "run")
    checked = Checker(1, False).check([corpus[9], corpus[4]])
    assert [utterance.id for utterance in checked] == ["audio/9", "audio/4"]
    assert np.array_equal(list(map(samples, checked)), [clips[9], clips[4]])
    assert len(list(tmp_path.glob("run/**/*.flac"))) == 2


def test_a_bad_parquet_file_is_refused_with_its_cause(tmp_path):
    path, audio = tmp_path / "a.parquet", embedded(CALL[:800, 0])
    write_shard(path, [{"text": "Hello"}])
    with pytest.raises(UserError, match="must hold audio"):
        read_corpus(path)
    write_shard(path, [{"audio": audio, "speaker": "ann"}, {"audio": audio, "speaker": None}])
    with pytest.raises(UserError, match=r"a\.parquet, row 2: the speaker is empty"):
        read_corpus(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match="downloaded whole"):
        read_corpus(path)


@pytest.fixture
def cuts(tmp_path):
    soundfile.write(tmp_path / "call.wav", CALL, 16000)
    segments = [
        SupervisionSegment("first", "call", 0.25, 0.5, 0, "Hello", "English", "ann", "f", {"ward": "east"}),
        SupervisionSegment("second", "call", 1.25, 1.5, 1, "Good morning", "English", "bob", "m"),
    ]
    recordings = RecordingSet.from_recordings([Recording.from_file(tmp_path / "call.wav")])
    return CutSet.from_manifests(recordings, SupervisionSet.from_segments(segments))


@pytest.mark.parametrize("change", [lambda c: c, CutSet.trim_to_supervisions, lambda c: c.cut_into_windows(2)])
def test_each_supervision_is_one_utterance_however_it_was_cut(tmp_path, cuts, change):
    change(cuts).to_file(tmp_path / "cuts.jsonl.gz")
    first, second = read_corpus(tmp_path / "cuts.jsonl.gz")
    assert (first.id, first.speaker, first.text, first.gender) == ("first", "ann", "Hello", "F")
    assert first.columns == (("ward", "east"),)
    assert np.array_equal(samples(first), CALL[4000:12_000, 0])
    assert np.array_equal(samples(second), CALL[20_000:44_000, 1])


def test_cuts_that_no_file_holds_are_refused_and_no_command_is_run(tmp_path, cuts):
    (cut,) = cuts
    source = AudioSource("command", [0, 1], f"touch {tmp_path / 'ran'}")
    piped = fastcopy(cut, recording=fastcopy(cut.recording, sources=[source]))
    for changed, cause in ((cut.perturb_volume(2.0), "save_audios"), (piped, "commands are never run")):
        CutSet.from_cuts([changed]).to_file(tmp_path / "cuts.jsonl")
        with pytest.raises(UserError, match=cause):
            read_corpus(tmp_path / "cuts.jsonl")
    assert not (tmp_path / "ran").exists()


def write_stm(root, text):
    for name in ("stm", "sph"):
        (root / name).mkdir()
    soundfile.write(root / "sph" / "call.wav", CALL, 16000)
    (root / "stm" / "call.stm").write_text(text)
    return root / "stm" / "call.stm"


@pytest.mark.parametrize("sides", ["AB", "12", "01"])
def test_an_stm_segment_is_its_stretch_of_its_channel(tmp_path, sides):
    lines = [
        ';; CATEGORY "0" "" ""',
        f"call {sides[0]} ann 0.25 0.75 <o,f0,female> hello there",
        f"call {sides[0]} inter_segment_gap 0.75 1.25 <o,,unknown> ignore_time_segment_in_scoring",
        f"call\t{sides[1]}  bob 1.25 2 good morning",
    ]
    first, second = read_corpus(write_stm(tmp_path, "\n".join(lines)))
    assert read_corpus(tmp_path) == [first, second]
    assert [(u.speaker, u.text, u.gender) for u in (first, second)] == [
        ("ann", "hello there", "F"),
        ("bob", "good morning", None),
    ]
    assert np.array_equal(samples(first), CALL[4000:12_000, 0])
    assert np.array_equal(samples(second), CALL[20_000:32_000, 1])


@pytest.mark.parametrize(
    "line, cause",
    [
        ("call A ann 1", "line 1 is no segment"),
        ("call A Ann Lee 1 2 hello", 'line 1: the start is "Lee"'),
        ("call A ann 2 1 hello", "not after the start"),
        ("other A ann 1 2 hello", 'no audio file is named "other"'),
    ],
)
def test_a_bad_stm_line_is_refused_with_its_cause(tmp_path, line, cause):
    with pytest.raises(UserError, match=cause):
        read_corpus(write_stm(tmp_path, line))
