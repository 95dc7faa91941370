"""Corpora as people have them: stretches, channels, layouts and columns."""

import json
import shutil

import numpy as np
import pytest
import soundfile

from asr_sr_bench.commands.main import bench
from asr_sr_bench.data import check
from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.errors import UserError
from tests.offsets import QUIET, run, table

CALL = np.random.default_rng(0).integers(-5000, 5000, (48000, 2)).astype(np.int16)
LONG = CALL[:, 0]


def write(root, **files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
        else:
            soundfile.write(path, content, 16000)
    return root


def audio(root, **options):
    utterances = Checker(1, skip_bad=False)
    found = utterances.check(read_corpus(root, **options))
    utterances.finish()
    return [(row * 32768).numpy().astype(np.int16).tolist() for row in load_batch(found).rows()]


def nemo(**row):
    return {"manifest.jsonl": json.dumps({"audio_filepath": "long.wav", **row})}


@pytest.mark.parametrize(
    "files, start, end",
    [
        (nemo(offset=0.0, duration=1.275), 0, 20400),
        (nemo(duration=1.275), 0, 20400),
        (nemo(duration=2.99), 0, None),
        (nemo(offset=1, duration=0.5), 16000, 24000),
        (nemo(offset=2.5), 40000, None),
        ({"manifest.csv": "path,duration\nlong.wav,1.0\n"}, 0, None),
        ({"manifest.csv": "path;start;end\nlong.wav;0,5;0:00:02\n"}, 8000, 32000),
        ({"manifest.csv": "ID,duration,wav,start,stop\na,3.0,$data_root/long.wav,100,9000\n"}, 100, 9000),
        ({"wav.scp": "r long.wav\n", "segments": "u r 0.25 1.5\n"}, 4000, 24000),
        ({"wav.scp": "r long.wav\n", "segments": "u r 2 -1\n"}, 32000, None),
        ({"wav.scp": "r flac -c -d -s long.flac |\n"}, 0, None),
        ({"wav.scp": "r sph2pipe -f wav -p -c 1 call.wav |\n", "segments": "u r 1 2\n"}, 16000, 32000),
    ],
)
def test_a_row_is_its_stretch(tmp_path, files, start, end):
    write(tmp_path, **{"long.wav": LONG, "long.flac": LONG, "call.wav": CALL}, **files)
    assert audio(tmp_path) == [LONG[start:end].tolist()]


@pytest.mark.parametrize(
    "files, cause",
    [
        (nemo(offset=1500, duration=500), "times are in seconds"),
        ({"manifest.csv": "path,start,end\nlong.wav,2,1\n"}, "not after the start"),
        ({"manifest.csv": "path,channel\nlong.wav,2\n"}, "channel"),
        ({"wav.scp": "r sox long.wav -t wav - speed 0.9 |\n"}, "never run"),
        ({"wav.scp": "r cat long.wav; touch ran |\n"}, "never run"),
        ({"wav.scp": "r long.wav\n", "segments": "u other 0 1\n"}, "not in wav.scp"),
    ],
)
def test_a_stretch_that_cannot_be_had_is_named(tmp_path, files, cause):
    with pytest.raises(UserError, match=cause):
        audio(write(tmp_path, **{"long.wav": LONG}, **files))


@pytest.mark.parametrize("first, second", [("0", "1"), ("0.0", "1.0"), ("A", "B"), ("left", "right")])
def test_each_row_is_its_channel(tmp_path, first, second):
    rows = f"path,channel,speaker\ncall.wav,{first},agent\ncall.wav,{second},caller\n"
    assert audio(write(tmp_path, **{"call.wav": CALL, "manifest.csv": rows})) == CALL.T.tolist()


@pytest.mark.parametrize(
    "other, harmed",
    [
        (CALL[:, 1] * (np.arange(48000) // 8000 % 2).astype(np.int16), True),
        (LONG // 2, False),
    ],
)
def test_mixing_down_that_harms_the_speech_is_noted(tmp_path, other, harmed):
    checker = Checker(1, skip_bad=False)
    checker.check(read_corpus(write(tmp_path, **{"call.wav": np.stack([LONG, other], axis=1)})))
    assert bool(checker.harmed) == harmed


def test_of_channels_that_would_cancel_the_louder_is_read(tmp_path):
    assert audio(write(tmp_path, **{"wired.wav": np.stack([-LONG + LONG // 8, LONG], axis=1)})) == [LONG.tolist()]


@pytest.mark.corpus
def test_common_voice_is_read_with_its_groups(data_folder, tmp_path):
    header = "client_id\tpath\tsentence\tup_votes\tage\tgender\taccents\tlocale\n"
    row = 'ab12\tone.mp3\t"Go," she said.\t2\ttwenties\tfemale_feminine\tScottish English\ten\n'
    write(tmp_path, **{"test.tsv": header + row, "train.tsv": header})
    (tmp_path / "clips").mkdir()
    shutil.copy(data_folder / "audio-forms" / "common_voice_en_651325.mp3", tmp_path / "clips" / "one.mp3")
    for root in (tmp_path, tmp_path / "test.tsv"):
        (found,) = read_corpus(root)
        assert (found.speaker, found.text, found.gender, found.language) == ("ab12", '"Go," she said.', "F", "en")
        assert {"age": "twenties", "accents": "Scottish English"}.items() <= dict(found.columns).items()
        assert len(audio(root)[0]) == pytest.approx(2.38 * 16000, abs=1000)


def test_timits_speakers_are_its_third_level_and_any_level_can_be_named(tmp_path):
    clips = ["TRAIN/DR1/FAB00/SX1", "TRAIN/DR2/MCD00/SA1", "TEST/DR1/MEF00/SI2"]
    write(tmp_path, **{f"{clip}.WAV": LONG for clip in clips}, **{f"{clips[0]}.TXT": "0 48000 She had.\n"})
    found = [(u.speaker, u.gender, u.split, u.text) for u in read_corpus(tmp_path)]
    assert found == [("MEF00", "M", "test", None), ("FAB00", "F", "train", "She had."), ("MCD00", "M", "train", None)]
    assert {u.speaker for u in read_corpus(tmp_path, speaker_level=2)} == {"DR1", "DR2"}


@pytest.mark.parametrize(
    "name, content, columns",
    [
        ("manifest.csv", "wav_filename,wav_filesize,transcript,spk\na.wav,9,hi there,7\n", None),
        ("manifest.csv", "ID,duration,wav,spk_id,wrd\nx,3.0,a.wav,7,hi there\n", None),
        ("manifest.jsonl", '{"audio_filepath": "a.wav", "label": 7, "text": "hi there"}', None),
        ("manifest.jsonl", '{"key": "x", "wav": "a.wav", "txt": "hi there", "spk": "7"}', None),
        ("metadata.csv", "file_name,transcription,speaker_id\na.wav,hi there,7\n", None),
        (
            "manifest.csv",
            "clip,who,text,Said\na.wav,7,raw,hi there\n",
            {"path": "clip", "speaker": "who", "text": "said"},
        ),
    ],
)
def test_other_toolkits_columns_are_known_and_any_can_be_named(tmp_path, name, content, columns):
    (found,) = read_corpus(write(tmp_path, **{"a.wav": LONG, name: content}), columns)
    assert (found.path, found.speaker, found.text) == (tmp_path / "a.wav", "7", "hi there")


@pytest.mark.parametrize("announced", [0, 32000, 0xFFFFFFFF])
def test_a_wav_with_a_wrong_length_is_read_whole_or_named(tmp_path, announced):
    content = bytearray(write(tmp_path, **{"a.wav": LONG}).joinpath("a.wav").read_bytes())
    content[40:44] = announced.to_bytes(4, "little")
    (tmp_path / "a.wav").write_bytes(content)
    if announced == 32000:
        with pytest.raises(UserError, match="announces only 32000 of its 96000 bytes"):
            audio(tmp_path)
    else:
        assert audio(tmp_path) == [LONG.tolist()]


def test_a_limit_decodes_only_what_is_used_and_the_run_names_its_speakers(tmp_path, monkeypatch, capsys):
    generator, decoded, read = np.random.default_rng(0), set(), check.read_recording
    clips = {f"s{n % 10}/{n}.wav": generator.integers(-900, 900 + n, 2000).astype(np.int16) for n in range(300)}
    monkeypatch.setattr(check, "read_recording", lambda path, *more: decoded.add(path) or read(path, *more))
    more = ["task=csi_e", "limit=4", "attacks=none", "enrollment.utterances=2", "enrollment.speakers=3"]
    assert run(write(tmp_path / "corpus", **clips), tmp_path / "out", *more)[0]["n"] == "4"
    assert len(decoded) == 3 * 2 + 4
    assert "300 utterances of 10 speakers (s0, s1," in capsys.readouterr().out


def nearly_right(clip):
    return "今天的天气非常适合散布" if np.abs(clip).max() > 0.1 else "完全不同"


def test_characters_decide_where_the_script_has_no_spaces(tmp_path):
    write(tmp_path, **{"a.wav": LONG, "manifest.csv": "path,text,language\na.wav,今天的天气非常适合散步。,zh-CN\n"})
    model = ["models=transcriber", f"model.transcriber.source={__name__}:nearly_right"]
    more = ["attacks=none", "channels=quiet", "modes=adaptive", "save_report=false", *QUIET]
    assert bench([f"data.root={tmp_path / 'manifest.csv'}", f"out={tmp_path / 'out'}", *model, *more]) == 0
    (row,) = table(tmp_path / "out" / "results.csv")
    assert [float(row[name]) for name in ("clean_wer", "adversarial_wer", "success_rate")] == pytest.approx(
        [1 / 11, 1, 1]
    )
