"""train.py on the real architectures of Whisper and wav2vec2, with a few random weights."""

import json

import pytest
import soundfile
import torch
import transformers

from asr_sr_bench.batch import Batch
from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.lightning_modules.recogniser import RecogniserModule
from asr_sr_bench.models.ctc import CTC
from asr_sr_bench.models.whisper import Whisper
from tests.offsets import QUIET, table
from tests.processes import launch
from tests.tiny_recognisers import tiny_ctc, tiny_whisper
from tests.toys import noise

HARD = ["augment=noise", "adversarial=pgd", "attack.pgd.steps=1", "weight_average=0.5", "awp=0.001"]
HARD += ["guard.enabled=false"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    root, rows = tmp_path_factory.mktemp("spoken"), ["path,speaker,text"]
    for number in range(15):
        soundfile.write(root / f"{number}.wav", noise(6000 + 200 * number, seed=number).values[0].numpy(), 16000)
        rows.append(f"{number}.wav,speaker {number % 5},GO ON")
    (root / "clips.csv").write_text("\n".join(rows))
    return root / "clips.csv"


def options(corpus, folder, kind, out="out"):
    source = folder / "start"
    if not source.exists():
        tiny_whisper(source, seconds=1, max_tokens=16) if kind == "whisper" else tiny_ctc(source)
    named = [f"models={kind}", f"model.{kind}.source={source}"]
    return [f"data.root={corpus}", f"out={folder / out}", *named, "learning_rate=0.01", "validate_every=1", *QUIET]


@pytest.mark.parametrize(("kind", "cls"), [("whisper", Whisper), ("wav2vec2", CTC)])
def test_the_result_has_learned_and_loads_here_and_in_transformers(corpus, tmp_path, kind, cls):
    assert train([*options(corpus, tmp_path, kind), *HARD, "epochs=3"]) == 0
    folder, clip = str(tmp_path / "out" / "model"), noise(7000, seed=99)
    before, after = cls(str(tmp_path / "start")), cls(folder)
    losses = [m.loss(m.encode(m.features(clip)), [m.as_written("GO ON")]).item() for m in (before, after)]
    assert losses[1] < 0.9 * losses[0]
    old, new = before.state_dict(), after.state_dict()
    fixed = [name for name in old if "feature_extractor" in name or "encoder.embed_positions" in name]
    assert fixed and all(torch.equal(old[name], new[name]) for name in fixed)

    processor = transformers.AutoProcessor.from_pretrained(folder)
    inputs = processor(clip.values[0].numpy(), sampling_rate=16000, return_tensors="pt")
    if kind == "whisper":
        network = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(folder)
        tokens = network.generate(inputs.input_features, language="en")
        after = Whisper(folder, padding="audio")  # as transformers pads
    else:
        tokens = transformers.AutoModelForCTC.from_pretrained(folder)(**inputs).logits.argmax(dim=2)
    theirs = processor.batch_decode(tokens, skip_special_tokens=kind == "whisper")[0]
    assert theirs.split() == after.transcribe(Batch.of(clip.rows()))[0].split()

    heard = {row["speaker"] for row in table(tmp_path / "out" / "split.csv")}
    for name, models in (
        ("a", [f"models={tmp_path / 'out'}"]),
        ("b", [f"models={kind}", f"model.{kind}.source={folder}"]),
    ):
        grid = [f"data.root={corpus}", *models, "attacks=none", "modes=adaptive", "save_report=false", *QUIET]
        assert bench([*grid, f"out={tmp_path / name}"]) == 0
        tested = [row["speaker"] for row in table(tmp_path / name / "utterances.csv")]
        assert len(heard) == 4 and len(tested) == 3 and not heard & set(tested)


def test_it_resumes_to_the_same_weights_and_refuses_another_start(corpus, tmp_path, monkeypatch, capsys):
    step = RecogniserModule.training_step

    def failing(module, examples, batch_idx):
        if module.current_epoch == 1:
            raise OSError("on purpose")
        return step(module, examples, batch_idx)

    whole, broken = ([*options(corpus, tmp_path, "wav2vec2", out), *HARD] for out in "ab")
    with monkeypatch.context() as patched:
        patched.setattr(RecogniserModule, "training_step", failing)
        assert train(broken) == 2 and (tmp_path / "b" / "last.ckpt").exists()
    assert train(broken) == train(whole) == 0
    torch.testing.assert_close(*(CTC(str(tmp_path / out / "model")).state_dict() for out in "ab"))
    assert train(whole) == 0 and "already trained" in capsys.readouterr().out
    tiny_ctc(tmp_path / "start", seed=1)
    assert train(whole) == 2 and "starting weights" in capsys.readouterr().err


def test_the_guard_hands_over_nothing_after_a_ruinous_rate(corpus, tmp_path, capsys):
    """The texts are what the original hears, so it makes no error."""
    given = options(tmp_path / "own.csv", tmp_path, "wav2vec2")
    original, rows = CTC(str(tmp_path / "start")), ["path,text"]
    for number in range(20):
        clip = noise(4000, seed=number)
        soundfile.write(tmp_path / f"{number}.wav", clip.values[0].numpy(), 16000)
        rows.append(f"{number}.wav,{original.transcribe(clip)[0]}")
    (tmp_path / "own.csv").write_text("\n".join(rows))
    assert train([*given, "learning_rate=100", "epochs=1"]) == 3
    (clean,) = json.loads((tmp_path / "out" / "guard.json").read_text())["changes"]
    assert clean["before"] == 0 and clean["after"] > 0.5 and not (tmp_path / "out" / "model").exists()
    assert "No gain" in capsys.readouterr().err


def test_it_runs_on_two_ranks(corpus, tmp_path):
    ranks = ["trainer.devices=2", "trainer.accelerator=cpu"]
    done = launch("train.py", [*options(corpus, tmp_path, "wav2vec2"), *HARD, "batch_size=2", *ranks])
    assert done.returncode == 0 and done.stdout.count("Kept the weights") == 1, done.stderr
    start, tuned = (CTC(str(tmp_path / name)).network.lm_head.weight for name in ("start", "out/model"))
    assert not torch.equal(start, tuned)


def test_a_clip_beyond_the_loss_and_a_text_beyond_the_alphabet_are_named_before_any_work(tmp_path, capsys):
    soundfile.write(tmp_path / "long.wav", noise(20000).values[0].numpy(), 16000)
    (tmp_path / "clips.csv").write_text("path,text\nlong.wav,Жук\n", encoding="utf-8")
    for kind, message in (("whisper", "loss covers 1 s"), ("wav2vec2", "cannot write Ж")):
        assert train(options(tmp_path / "clips.csv", tmp_path / kind, kind)) == 2
        error = capsys.readouterr().err
        assert "long.wav cannot be trained on" in error and message in error and not (tmp_path / kind / "out").exists()
