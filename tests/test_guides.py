"""Every block of the README and the guides, run in order in an empty folder.

A placeholder gets a small stand-in, a list that a page shows gets more rows, and a command gets options that make it
small. Nothing else is changed. A block that follows the words "`NAME`:" is saved as that file.
"""

import itertools
import re
import shlex
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from markdown_it import MarkdownIt

import asr_sr_bench as asb
from asr_sr_bench.audio.espeak import speak
from asr_sr_bench.audio.io import read_audio, write_wav
from asr_sr_bench.commands.main import bench, train
from tests.generation.parts import SENTENCES, TYPE
from tests.offsets import QUIET, table
from tests.tiny_recognisers import tiny_ctc, tiny_whisper

ROOT = Path(__file__).parents[1]
GUIDES = ROOT / "docs" / "guides"
PROGRAMS = {"bench.py": bench, "train.py": train}
RUN_ELSEWHERE = {
    "scripts/run bench.py": "tests/commands/test_first_command.py",
    "scripts/run -m pytest": ".ci/run",
    "pip install .": ".ci/run, which installs the wheel",
}
"""The README's commands that are not run here, each with what does run it."""
SIZES = {
    "bench.py": "limit=4 batch_size=4 perceptual_clips=1 max_queries=4 spoofing.check_clips=0",
    "train.py": "epochs=1 batch_size=4 crop_seconds=0.5 trainer.limit_train_batches=2",
    "preset=audit": "limit=3 channels=[telephone] attack.replay.clips=2 attack.copy_synthesis.clips=2",
    "preset=harden": "guard.enabled=false",  # two steps gain nothing that the guard would hand over
    "adversarial=pgd": "attack.pgd.steps=1",
    "defense.aasist.source=AASIST": "limit=3 defense.aasist.threshold=0 attack.replay.clips=1 "
    "attack.copy_synthesis.clips=1",
    "models=ivector_plda": "model.ivector_plda.components=2 model.ivector_plda.embedding_size=4 "
    "model.ivector_plda.lda_size=2 model.ivector_plda.ubm_iterations=1 model.ivector_plda.extractor_iterations=1",
    "preset=table4_small": "limit=2 enrollment.utterances=1 max_queries=60 attack.pgd.steps=2 attack.cw_inf.steps=2 "
    "attack.cw2.kappa=0 attack.cw2.steps=2 attack.fakebob.iterations=1 attack.kenansville.steps=1",
    # The voices and recognisers that these two presets would download.
    "preset=gatas_methods": f"tts=fader voice.fader.type={TYPE}:Fader models=ear model.ear.type={TYPE}:Ear "
    "attack.gatas.population=2 attack.waveform.population=2 generation.second_opinion=null "
    "generation.embedding_model=null generation.naturalness=dnsmos",
    "preset=asdf": "tts=bytes voice.bytes.type=tests.asdf.parts:Bytes models=[good,poor] mutator=deletion "
    "model.good.type=tests.asdf.parts:Reader model.poor.type=tests.asdf.parts:Reader model.poor.deaf=canoe",
}
"""By a word of the command. Of the options that it gives itself, they may change only `limit` and `max_queries`."""


def spectrum(audio):
    """A speaker encoder."""
    frames = torch.stft(audio, 64, window=torch.hann_window(64), return_complex=True)
    bands = (frames.abs().square().mean(dim=2) + 1e-6).log()
    return bands - bands.mean(dim=1, keepdim=True)


class Reader:
    """Follows pages in the current folder. `statuses` has the exit status of each command that it ran."""

    def __init__(self, more_rows=None, **stand_ins):
        self.stand_ins, self.more_rows, self.statuses = stand_ins, more_rows or {}, []

    def follow(self, page, **names):
        """`names` are those that its Python takes for granted."""
        tokens = MarkdownIt().parse(page.read_text("utf-8"))
        for place, block in enumerate(tokens):
            if block.type not in ("fence", "code_block"):
                continue
            if file := re.search(r"`([\w.]+\.\w+)`:$", tokens[place - 2].content):
                rows = self.more_rows.get(file[1], list)()
                Path(file[1]).write_text(self._filled(block.content) + "".join(f"{row}\n" for row in rows), "utf-8")
            elif block.info == "python":
                exec(compile(block.content, page.name, "exec"), names)
            elif block.info == "bash":
                for line in block.content.replace("\\\n", " ").splitlines():
                    self._run(shlex.split(line, comments=True))
            else:
                pytest.fail(f"There is no way to run the block at line {block.map[0] + 1} of {page.name}.")
        return names

    def _run(self, words):
        line = " ".join(words)
        if not words or line in RUN_ELSEWHERE:
            return
        if words[0] != "scripts/run" or words[1] not in PROGRAMS:
            pytest.fail(f"There is no way to run the command {line}")
        sizes = [option for word in SIZES if word in words for option in SIZES[word].split()]
        assert _names(sizes) & _names(words) <= {"limit", "max_queries"}
        self.statuses.append(PROGRAMS[words[1]]([*map(self._filled, words[2:]), *sizes, *QUIET]))

    def _filled(self, text):
        return re.sub(r"\b[A-Z]{3,}\b", lambda word: str(self.stand_ins.get(word[0], word[0])), text)


def _names(options):
    return {option.partition("=")[0] for option in options}


def _text(path):
    return Path(path).read_text("utf-8")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(scope="module")
def speakers(voices, tmp_path_factory):
    """Six people, with three clips of a second in each of two sessions."""
    folder = tmp_path_factory.mktemp("speakers")
    for name, voice in zip(("ann", "bob", "cy", "di", "ed", "flo"), sorted(voices.glob("voice-*")), strict=True):
        for index, (session, number) in enumerate(itertools.product(("monday", "friday"), (1, 2, 3))):
            write_wav(folder / name / session / f"{number}.wav", read_audio(voice / f"{index:03}.wav")[:16000])
    return folder


@pytest.fixture
def other_speech(tmp_path):
    """A flat folder, with no labels."""
    for number, sentence in enumerate(SENTENCES):
        write_wav(tmp_path / "other" / f"{number}.wav", speak(sentence))
    return tmp_path / "other"


def test_every_guide_is_followed():
    assert all(f"test_{page.stem}" in globals() for page in GUIDES.glob("*.md"))


@pytest.mark.parametrize("block", ["```sh\nls\n```", "    ls", "```bash\nls\n```", "- a\n  ```yaml\n  a: 1\n  ```"])
def test_a_block_that_cannot_be_run_fails(block, tmp_path):
    (tmp_path / "page.md").write_text(f"Text.\n\n{block}\n")
    with pytest.raises(pytest.fail.Exception, match="no way to run"):
        Reader().follow(tmp_path / "page.md")


def test_recogniser(tmp_path):
    for name in ("clips/1", "clips/2", "calls/monday"):
        write_wav(tmp_path / f"{name}.wav", speak(name))
    reader = Reader(
        {"returned.csv": lambda: [f"{row['id']},Take warfarin." for row in table(tmp_path / "sent/manifest.csv")]},
        WHISPER=tiny_whisper(tmp_path / "old", seconds=3, max_tokens=12),
        CANDIDATE=tiny_whisper(tmp_path / "new", seed=1, seconds=3, max_tokens=12),
        CTC=tiny_ctc(tmp_path / "ctc"),
    )
    reader.follow(GUIDES / "recogniser.md")
    assert reader.statuses == [0, 0, 0, 3]  # the candidate babbles
    rows = table(tmp_path / "runs/choice/results.csv")
    missed = {row["model"]: float(row["clean_key_term_error_rate"]) for row in rows}
    assert missed == pytest.approx({"current": 1, "rival": 1, "transcripts": 2 / 3})
    assert "Not met" in _text("runs/candidate/gate.md") and "<failure" in _text("runs/candidate/gate.xml")


@pytest.mark.corpus
def test_verifier(speakers, data_folder):
    pairs = itertools.product(sorted(speakers.iterdir()), repeat=2)
    trials = [f"{a == b:d} {a.name}/monday/2.wav {b.name}/friday/1.wav" for a, b in pairs]
    weights = data_folder / "spoofing" / "AASIST-L.pth"
    reader = Reader({"trials.txt": lambda: trials}, DIR=speakers, ENCODER=f"{__name__}:spectrum", AASIST=weights)
    reader.follow(GUIDES / "verifier.md")
    assert set(reader.statuses) == {0}
    assert "Spoofs" in _text("runs/verifier/card.html")
    assert {row["defense"] for row in table(Path("runs/spoofs/spoofs.csv"))} == {"none", "aasist"}


def test_harden(speakers, other_speech):
    reader = Reader(DIR=speakers, AUDIO=other_speech)
    encoder = reader.follow(GUIDES / "harden.md")["encoder"]
    assert not torch.equal(encoder.linear.weight, type(encoder)("cpu").linear.weight)
    assert reader.statuses[:2] == [0, 0]  # the last is the gate's, and on so few clips that is chance
    assert "Before and after" in _text("runs/after/card.html")


def test_readme(speakers, other_speech, tmp_path, monkeypatch):
    (tmp_path / "voxceleb").mkdir()
    (tmp_path / "voxceleb" / "wav").symlink_to(speakers)
    sizes = {"limit": 2, "channels": "telephone", "attacks": "random", "wandb": {"mode": "disabled"}}
    monkeypatch.setattr(asb, "evaluate", partial(asb.evaluate, **sizes))
    reader = Reader(DIR=speakers, AUDIO=other_speech)
    run = reader.follow(ROOT / "README.md", net=spectrum)["run"]
    assert (run.out / "card.html").exists()
    assert reader.statuses[:-1] == [0, 0]
    assert any("Before and after" in _text(card) for card in tmp_path.rglob("card.html"))


def test_defense(speakers):
    reader = Reader(DIR=speakers)
    reader.follow(GUIDES / "defense.md")
    assert set(reader.statuses) == {0}
    cells = {(row["defense"], row["mode"]) for row in table(Path("runs/defense/results.csv"))}
    assert {("squelch", "adaptive"), ("squelch", "non_adaptive")} <= cells
    assert list(Path("runs/defense/tables").glob("*.tex"))


def test_papers(speakers):
    reader = Reader({"sentences.txt": lambda: SENTENCES[:1]}, DIR=speakers)
    reader.follow(GUIDES / "papers.md")
    assert set(reader.statuses) == {0}
    assert len({row["attack"] for row in table(Path("runs/tables/results.csv"))}) == 7
    assert "gatas" in _text("runs/gatas_methods/report.html")
    assert table(Path("runs/asdf/asdf_metrics.csv"))[0]["total_corpus_failed_text"] == "1"
