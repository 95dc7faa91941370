"""The card and the report are sent to others, and tell nothing of the sender's folders."""

import shutil
from pathlib import Path

import pytest

from asr_sr_bench.commands.main import bench
from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.paths import ShortPaths
from asr_sr_bench.results.run import Run, load_run
from asr_sr_bench.results.summary import CellResult
from tests.offsets import QUIET, Sound, run
from tests.report.stores import Grid, right

MARK = "zqx"


class Unreadable(Sound):
    """Fails on one clip, and names its file."""

    def __init__(self, root: str):
        super().__init__()
        self.root = root

    def forward(self, batch):
        if "up/7" in batch.ids:
            raise LookupError(f"cannot read {self.root}/up/7.wav or /{MARK}/my models/extra.bin")
        return batch


def pages(out):
    files = [*out.glob("report.html"), *out.glob("card.*"), *out.glob("tables/*")]
    return {path.name: path.read_text("utf-8") for path in files}


def naming_folders(out):
    return [name for name, text in pages(out).items() if f"{MARK} home" in text or "pytest-" in text]


def test_a_report_says_that_it_holds_recordings_and_gives_paths_from_the_corpus(offsets, tmp_path):
    corpus, out = shutil.copytree(offsets, tmp_path / f"{MARK} home" / "calls"), tmp_path / "out"
    defense = [
        "defenses=own",
        "defense.own.type=tests.report.test_local_paths:Unreadable",
        f"defense.own.root={corpus}",
    ]
    run(corpus, out, *defense, "attacks=fgsm", "modes=adaptive", "save_report=true", status=1)
    page = pages(out)["report.html"]
    assert "cannot read up/7.wav or extra.bin" in page and "root = calls" in page
    assert page.index("This page holds recordings") < page.index('id="verdict"') < page.index("<audio")
    assert naming_folders(out) == []
    assert ShortPaths(load_run(out))(str(corpus / "down" / "3.wav")) == "down/3.wav"
    assert bench([f"compare=[{out}]", f"out={tmp_path / 'compared'}"]) in (0, 1)
    assert "cannot read up/7.wav" in pages(tmp_path / "compared")["report.html"]
    assert naming_folders(tmp_path / "compared") == []


@pytest.mark.parametrize("relative", [False, True])
def test_a_card_holds_no_audio_and_no_path_of_a_model_that_is_named_by_one(
    voices, audionet, tmp_path, monkeypatch, relative
):
    model = Path(f"{MARK} home", "model.ckpt")
    monkeypatch.chdir(tmp_path)
    model.parent.mkdir()
    shutil.copy(audionet, model)
    options = [f"data.root={voices}", f"models={model if relative else model.resolve()}", "out=out", "limit=2"]
    options += ["preset=audit", "channels=[noise]", "attacks=[random]", f"save_report={not relative}"]
    assert bench([*options, *QUIET]) == 0
    cards = [text for name, text in pages(tmp_path / "out").items() if name.startswith("card.")]
    assert len(cards) == 3 and all("model.ckpt" in text and "audio/" not in text for text in cards)
    assert naming_folders(tmp_path / "out") == []


def test_models_keep_as_much_of_their_paths_as_tells_them_apart(tmp_path):
    grid, names = Grid(tmp_path), ["/home/me/std/model.ckpt", "/home/me/hard/model.ckpt", "~/other.ckpt", "runs/a.ckpt"]
    for name in names:
        grid.add(right(1, 2), model=name)
    assert ShortPaths(grid.run())(names) == ["std/model.ckpt", "hard/model.ckpt", "other.ckpt", "runs/a.ckpt"]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/usr/bin/python -S /home/me/hear.py {audio}", "python -S hear.py {audio}"),
        ("[Errno 2] No such file: '/home/me/my calls/1.wav'", "[Errno 2] No such file: '1.wav'"),
        (r"cannot open C:\Users\me\1.wav", "cannot open 1.wav"),
        ("source=../../me/rooms", "source=rooms"),
        ("/a/b.wav and/or file:///home/me/c.wav", "b.wav and/or c.wav"),
        *((text, text) for text in ["https://host/v1/audio", "qt/lpf", "openai/whisper-small", "3 / 4 / 5"]),
    ],
)
def test_any_other_path_keeps_its_last_name_and_other_text_stays(tmp_path, text, shown):
    assert ShortPaths(Run(tmp_path, []))(text) == shown


def test_the_ids_of_a_manifest_that_mixes_folders_are_shown_without_the_machines_folders(tmp_path):
    (tmp_path / "m.csv").write_text("path\nann/1.wav\n/mnt/private/calls/bob/1.wav\n/mnt/private/calls/cy/1.wav\n")
    (tmp_path / "environment.yaml").write_text(f"corpus_root: {tmp_path}")
    clips = {utterance.id: utterance.source for utterance in read_corpus(tmp_path / "m.csv")}
    assert "mnt/private/calls/bob/1" in clips  # as in release 9a8f266, whose baselines pair by these ids
    cell = Cell("model", "asr", "none", "none", "non_adaptive", {}, "key", clips, ())
    shown = ShortPaths(Run(tmp_path, [CellResult(cell, [], {})]))(list(clips))
    assert sorted(shown) == ["calls/bob/1", "calls/cy/1", f"{tmp_path.name}/ann/1"]
