import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError


def lay_out(root, *empty, **contents):
    for name, content in (dict.fromkeys(empty, "") | contents).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content, encoding="utf-8")


def columns(root, *fields):
    return [tuple(getattr(item, field) for field in fields) for item in read_corpus(root)]


@pytest.mark.parametrize("root", [".", "LibriSpeech", "LibriSpeech/dev-clean", "LibriSpeech/dev-clean/84"])
def test_librispeech_reads_the_same_from_any_level(tmp_path, root):
    chapter = "LibriSpeech/dev-clean/84/121"
    tables = {
        f"{chapter}/84-121.trans.txt": "84-121-0000 GO DO YOU HEAR\n",
        "LibriSpeech/SPEAKERS.TXT": ";ID |SEX| SUBSET\n84   | F | dev-clean | 8.02 | A | B\n",
    }
    lay_out(tmp_path, f"{chapter}/84-121-0000.flac", f"{chapter}/84-121-0000.wav", **tables)
    expected = Utterance("84-121-0000", tmp_path / chapter / "84-121-0000.flac", "84", "GO DO YOU HEAR", "121", "F")
    assert read_corpus(tmp_path / root) == [expected]


def test_speaker_folders(tmp_path):
    litter = ["007/._1.wav", "007/.DS_Store", "007/notes.txt", "__MACOSX/007/1.wav", ".trash/1.wav"]
    lay_out(tmp_path, "007/1.wav", "Zoë 声/1.WAV", "Zoë 声/day 1/a.b.mp3", "19/19-198-0001.wav", *litter)
    assert columns(tmp_path, "id", "speaker", "session") == [
        ("007/1", "007", None),
        ("19/19-198-0001", "19", "198"),
        ("Zoë 声/1", "Zoë 声", None),
        ("Zoë 声/day 1/a.b", "Zoë 声", "day 1"),
    ]


def test_a_run_inside_the_corpus_does_not_join_it(tmp_path):
    run = ["runs/bench/environment.yaml", "runs/bench/store/grid.json", "runs/bench/audio/pgd/1.wav"]
    lay_out(tmp_path, "ann/1.wav", "bob/store/1.wav", *run)
    assert columns(tmp_path, "id", "speaker") == [("ann/1", "ann"), ("bob/store/1", "bob")]


def test_a_flat_folder_has_no_speakers_and_keeps_formats_apart(tmp_path, caplog):
    lay_out(tmp_path, "a.wav", "a.mp3", "b.wav")
    assert columns(tmp_path, "id", "speaker") == [("a.mp3", None), ("a.wav", None), ("b", None)]
    assert "extension alone" in caplog.text


def test_folders_named_for_splits_or_roles_are_not_speakers(tmp_path):
    lay_out(tmp_path, "a/train/ann/1.wav", "a/Test/ann/1.wav", "b/enroll/ann/1.wav", "b/test/ann/1.wav")
    assert columns(tmp_path / "a", "speaker", "split") == [("ann", "test"), ("ann", "train")]
    assert columns(tmp_path / "b", "speaker", "role") == [("ann", "enroll"), ("ann", "test")]


def test_links_are_followed_but_not_in_a_circle(tmp_path):
    lay_out(tmp_path, "elsewhere/1.wav", "corpus/ann/1.wav")
    (tmp_path / "corpus/bob").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "corpus/ann/up").symlink_to(tmp_path / "corpus")
    assert columns(tmp_path / "corpus", "id") == [("ann/1",), ("bob/1",)]


def test_speakerguards_folders_give_roles_and_splits(tmp_path, caplog):
    sets = ["Spk10_enroll", "Spk10_imposter", "Spk10_test", "Spk251_test", "Spk251_train"]
    lay_out(tmp_path, *(f"data/{name}/7/7-12-0001.wav" for name in sets), "adver-audio/x/7/7-12-0001.wav")
    labels = [("enroll", None), ("imposter", None), ("test", None), (None, "test"), (None, "train")]
    assert columns(tmp_path, "role", "split") == labels
    assert "Passing over 1 audio" in caplog.text
    alone = columns(tmp_path / "data/Spk251_test", "id", "speaker", "session", "split")
    assert alone == [("Spk251_test/7/7-12-0001", "7", "12", "test")]


def test_a_missing_or_empty_corpus_is_refused(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        read_corpus(tmp_path / "gone")
    with pytest.raises(UserError, match="no utterances"):
        read_corpus(tmp_path)


def test_a_file_name_that_is_not_utf8_is_kept_in_the_path_and_spelled_out_in_the_id(tmp_path):
    lay_out(tmp_path, "ann/caf\udce9.wav")
    assert columns(tmp_path, "id", "path") == [("ann/caf\\udce9", tmp_path / "ann/caf\udce9.wav")]


def test_voxcelebs_archives_side_by_side_give_its_speakers_and_videos(tmp_path):
    clips = [
        "vox1_dev_wav/wav/id10001/aaa/00001",
        "vox1_dev_wav/wav/id10002/b-b/00001",
        "vox1_test_wav/id10270/c/00002",
    ]
    lay_out(tmp_path, *(f"{clip}.wav" for clip in clips))
    assert columns(tmp_path, "speaker", "session") == [("id10001", "aaa"), ("id10002", "b-b"), ("id10270", "c")]


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"wav.scp": "u1 a.wav", "text": "u1 hi\nu2 there"}, 'text that have no audio, such as "u2"'),
        ({"wav.scp": "u1 a.wav", "utt2spk": "u1 ann\nu2 bob"}, 'utt2spk that have no audio, such as "u2"'),
        ({"wav.scp": "r1 a.wav\nr2 b.wav", "segments": "u1 r1 0 1"}, 'wav.scp that have no segment, such as "r2"'),
        ({"wav.scp": "u1 a.wav\nu2 b.wav", "text": "u1 hi\nu2 IGNORE_TIME_SEGMENT_IN_SCORING"}, "1 segments"),
        ({"manifest.csv": "path,text\na.wav,hi\nb.wav,ignore_time_segment_in_scoring"}, "1 segments"),
        ({"metadata.csv": "file_name,text\na.wav,hi"}, "1 audio files that no metadata lists"),
    ],
)
def test_what_is_passed_over_is_named(tmp_path, caplog, files, named):
    lay_out(tmp_path, "a.wav", "b.wav", **files)
    assert len(read_corpus(tmp_path)) == 1 and named in caplog.text


@pytest.mark.parametrize("unassigned", ["", "unassigned"])
@pytest.mark.parametrize("root", [".", "ss-corpus-en.tsv"])
def test_common_voice_spontaneous_gives_its_validated_answers(tmp_path, caplog, root, unassigned):
    rows = [
        "client_id audio_id audio_file duration_ms prompt_id prompt transcription votes gender language split",
        "ab 1 one.mp3 2000 7 Why? Because. 2  English test",
        "cd 2 two.mp3 2000 7 Why? Well. 2  English dev",
        f"cd 3 three.mp3 2000 7 Why?  0  English {unassigned}",
    ]
    tables = {"ss-corpus-en.tsv": "\n".join(rows).replace(" ", "\t"), "ss-reported-audios-en.tsv": "audio_file"}
    lay_out(tmp_path, "audios/one.mp3", "audios/two.mp3", "audios/three.mp3", **tables)
    assert columns(tmp_path / root, "path", "speaker", "text", "split") == [
        (tmp_path / "audios/one.mp3", "ab", "Because.", "test"),
        (tmp_path / "audios/two.mp3", "cd", "Well.", "validation"),
    ]
    assert "Passing over 1 rows" in caplog.text


def test_kaldi_paths_start_from_the_recipe(tmp_path):
    lay_out(tmp_path, "wavs/a b.wav")
    tables = {"wav.scp": "u1\twavs/a b.wav\n", "utt2spk": "u1 007", "text": "u1 HI  THERE\n", "spk2gender": "007 f"}
    lay_out(tmp_path / "data/train", **tables)
    expected = [Utterance("u1", tmp_path / "wavs/a b.wav", "007", "HI THERE", gender="F")]
    assert read_corpus(tmp_path / "data/train") == read_corpus(tmp_path / "data/train/wav.scp") == expected


def test_a_command_in_wav_scp_is_refused_and_not_run(tmp_path):
    lay_out(tmp_path, **{"wav.scp": f"u1 touch {tmp_path}/ran | \n"})
    with pytest.raises(UserError, match=r'"u1" is a command'):
        read_corpus(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"segments": "s1 u1 0"}, "a start and an end"),
        ({"utt2spk": "u2 ann"}, 'no speaker for "u1"'),
        ({"text": "u1 a\nu1 b"}, 'line 2: "u1" is listed twice'),
        ({"spk2utt": "ann u1\nbob u1"}, "both ann and bob"),
        ({"wav.scp": "u1"}, "has no path"),
        ({"wav.scp": "u1 wav.ark:17"}, "archive"),
        ({"wav.scp": "../u1 a.wav"}, "the id"),
    ],
)
def test_a_bad_kaldi_directory_is_refused(tmp_path, tables, message):
    lay_out(tmp_path, **{"wav.scp": "u1 a.wav"} | tables)
    with pytest.raises(UserError, match=message):
        read_corpus(tmp_path)


WORD = st.text("ab0é-_", min_size=1, max_size=5)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.dictionaries(WORD, WORD, min_size=1), st.sampled_from([" ", "\t", "  "]), st.sampled_from(["\n", "\r\n\n"]))
def test_kaldi_tables_are_joined_by_id_in_any_order(tmp_path_factory, speakers, gap, end):
    folder = tmp_path_factory.getbasetemp() / "kaldi-tables"
    audio = end.join(f"{name}{gap}{name}.wav" for name in speakers)
    lay_out(folder, **{"wav.scp": audio, "utt2spk": end.join(map(gap.join, reversed(speakers.items())))})
    expected = [(name, speaker, folder / f"{name}.wav") for name, speaker in sorted(speakers.items())]
    assert columns(folder, "id", "speaker", "path") == expected


@pytest.mark.corpus
def test_real_librispeech(librispeech):
    corpus = read_corpus(librispeech)
    assert len(corpus) == 1080
    assert sum(len(item.text.split()) for item in corpus) == 14_480
    assert len({(item.speaker, item.session) for item in corpus}) == 97
    assert len({item.speaker for item in corpus if item.gender == "F"}) == 20
