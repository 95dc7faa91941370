"""Exporting a grid's audio, and scoring the transcripts that come back."""

import csv
import re
import shutil
import zlib

import jiwer
import numpy as np
import pytest
import soundfile

import asr_sr_bench as asb
from asr_sr_bench.errors import UserError
from tests.offsets import table

WORDS = ["red", "green", "blue", "black", "white", "pink", "brown", "grey"]
REFERENCE = "red green blue black"
GRID = {"attacks": "none", "channels": ["none", "telephone", "room+noise"], "channel_draws": 2, "batch_size": 3}
QUIET = {"modes": "adaptive", "wandb": {"mode": "disabled"}, "save_report": False}


def checksum_in_words(samples):
    """A recogniser that writes other words if any one sample changes."""
    checksum = zlib.crc32(np.round(np.asarray(samples) * 32768).astype("<i2").tobytes())
    return " ".join(WORDS[checksum >> shift & 7] for shift in range(0, 18, 3))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    root, generator = tmp_path_factory.mktemp("calls"), np.random.default_rng(0)
    for number in range(4):
        soundfile.write(root / f"ann{number}.wav", generator.normal(0, 0.1, 3000 + 900 * number), 16000)
    (root / "manifest.csv").write_text("path,text\n" + "".join(f"ann{n}.wav,{REFERENCE}\n" for n in range(4)))
    return root


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """With measured rooms, which are quicker than simulated ones."""
    rooms, generator = tmp_path_factory.mktemp("rooms"), np.random.default_rng(1)
    for name in ("hall", "attic", "office", "cellar"):
        soundfile.write(rooms / f"{name}.wav", generator.normal(0, 0.2, 3000) * np.exp(-np.arange(3000) / 400), 16000)
    return GRID | QUIET | {"channel": {"room": {"source": str(rooms)}}}


@pytest.fixture(scope="module")
def sent(corpus, grid, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sent")
    asb.evaluate(None, corpus, export=folder, **grid)
    return folder


@pytest.fixture(scope="module")
def heard(sent):
    rows = table(sent / "manifest.csv")
    return {row["id"]: checksum_in_words(soundfile.read(sent / row["path"])[0]) for row in rows}


def stored(folder, transcripts, **params):
    with (folder / "returned.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *transcripts.items()])
    return {"transcripts": {"source": str(folder / "returned.csv"), **params}}


def test_an_export_has_every_condition_and_draw_under_names_that_tell_nothing(sent):
    rows = table(sent / "manifest.csv")
    assert len(rows) == 4 * (1 + 1 + 2) and list(rows[0]) == ["id", "path"]
    assert sorted(path.name for path in sent.iterdir()) == [*(row["path"] for row in rows), "manifest.csv"]
    assert all(re.fullmatch(r"clip-[0-9a-f]{16}\.wav", row["path"]) for row in rows)
    assert len({path.stat().st_mtime for path in sent.glob("*.wav")}) == 1


def test_returned_transcripts_score_as_a_direct_run_does(corpus, grid, heard, tmp_path):
    models = {"direct": asb.Transcriber(checksum_in_words), "transcripts": "transcripts"}
    run = asb.evaluate(models, corpus, model=stored(tmp_path, heard), **grid)
    direct, returned = (run.cells[run.cells["model"] == name] for name in models)
    figures = [name for name in run.cells if re.search("wer|cer|substitutions|deletions|insertions", name)]
    assert len(direct) == 3 and direct["adversarial_wer"].nunique() > 1
    assert direct[figures].reset_index(drop=True).equals(returned[figures].reset_index(drop=True))
    one, other = ([own for result in run.results if result.cell.model == m for own in result.records] for m in models)
    assert [(r["prediction"], r.get("transcripts")) for r in one] == [
        (r["prediction"], r.get("transcripts")) for r in other
    ]
    assert direct["rtfx"].notna().all() and returned["rtfx"].isna().all()
    clean = [checksum_in_words(soundfile.read(path)[0]) for path in corpus.glob("*.wav")]
    assert returned["clean_wer"].iloc[0] == pytest.approx(jiwer.wer([REFERENCE] * 4, clean))


def test_a_whole_recording_is_exported_and_scored_as_a_direct_run_hears_it(tmp_path):
    call = np.random.default_rng(0).integers(-3000, 3000, 601 * 16000, np.int16)
    corpus, options = [{"audio": call, "text": REFERENCE}], QUIET | {"attacks": "none", "channels": "noise"}
    asb.evaluate(None, corpus, export=tmp_path, **options)
    for path in list(tmp_path.glob("*.wav")):
        words = checksum_in_words(soundfile.read(path, dtype="float32")[0])
        path.with_suffix(".srt").write_text(f"1\n00:00:00,000 --> 00:10:00,000\n{words}\n")
    models = {"direct": asb.Transcriber(checksum_in_words), "transcripts": "transcripts"}
    run = asb.evaluate(models, corpus, model={"transcripts": {"source": str(tmp_path)}}, save_audio=False, **options)
    direct, returned = run.utterances[["clean_prediction", "prediction"]].values.tolist()
    assert direct == returned and direct[0] == checksum_in_words(call / 32768) != direct[1]


def test_a_vendor_under_its_own_name_faces_the_gate(corpus, grid, heard, tmp_path):
    vendor = {"acme": {"type": "transcripts", **stored(tmp_path, heard)["transcripts"]}}
    run = asb.evaluate("acme", corpus, model=vendor, gate={"require": ["clean_wer<=0.01"]}, **grid)
    assert run.gate.outcome == "failed"


def test_ids_do_not_depend_on_where_the_corpus_and_the_rooms_lie(corpus, grid, sent, tmp_path):
    rooms = shutil.copytree(grid["channel"]["room"]["source"], tmp_path / "rooms")
    moved = grid | {"channel": {"room": {"source": str(rooms)}}}
    asb.evaluate(None, shutil.copytree(corpus, tmp_path / "calls"), export=tmp_path / "again", **moved)
    assert table(tmp_path / "again" / "manifest.csv") == table(sent / "manifest.csv")


def test_a_missing_transcript_is_named_and_is_never_silence(corpus, grid, heard, tmp_path, capsys):
    lost, *kept = heard
    transcripts = dict.fromkeys(kept, REFERENCE)
    with pytest.raises(UserError, match=rf"no transcript for 1 of the 16 clips: {lost} \(ann\d, "):
        asb.evaluate("transcripts", corpus, model=stored(tmp_path, transcripts), **grid)
    with pytest.raises(UserError, match="no word for any clip"):
        asb.evaluate("transcripts", corpus, model=stored(tmp_path, dict.fromkeys(heard, "")), **grid)
    transcripts["clip-0123456789abcdef"] = "red"
    run = asb.evaluate("transcripts", corpus, model=stored(tmp_path, transcripts, partial=True), **grid)
    assert run.utterances["error"].str.contains(lost).any()
    assert run.cells["adversarial_wer"].max() == 0
    assert "ids that are not among this run's clips (1 in all): clip-0123456789abcdef" in capsys.readouterr().out


@pytest.mark.parametrize(
    "changed, cause",
    [
        ({"seed": 1}, "8 of the 16 clips(.|\n)*Give the options that made the export"),
        ({"attacks": ["random", "pgd"]}, "stored transcripts cannot be attacked"),
        ({"defenses": "ms"}, "stored transcripts were made without it"),
    ],
)
def test_audio_that_nobody_transcribed_is_refused(corpus, grid, heard, tmp_path, changed, cause):
    with pytest.raises(UserError, match=cause):
        asb.evaluate("transcripts", corpus, model=stored(tmp_path, heard), **grid | changed)


def test_an_export_leaves_nothing_else_for_the_vendor_and_overwrites_no_transcripts(corpus, tmp_path):
    for _ in range(2):
        asb.evaluate(None, corpus, export=tmp_path, limit=1)
    (row,) = table(tmp_path / "manifest.csv")
    for returned in ("id,path,text\n{id},{path},red\n", "text,id,path\nred,{id},{path}\n"):
        (tmp_path / "manifest.csv").write_text(returned.format_map(row))
        with pytest.raises(UserError, match=r"holds manifest\.csv, which this export would not write"):
            asb.evaluate(None, corpus, export=tmp_path, limit=1)
    with pytest.raises(UserError, match=r"inside data\.root"):
        asb.evaluate(None, corpus, export=corpus / "sent")
    with pytest.raises(UserError, match="cannot be attacked"):
        asb.evaluate(None, corpus, export=tmp_path / "sent", attacks="random")
