"""Users' functions and files as models. See tests/offsets.py for the closed form."""

import numpy as np
import pytest
import torch
from onnx import TensorProto, helper, save

import asr_sr_bench as asb
from asr_sr_bench.batch import Batch
from asr_sr_bench.commands.main import bench
from tests.api.parts import QUIET, SPEAKERS, Mean
from tests.offsets import arguments, run

ATTACKS = {"attacks": ["pgd", "fakebob"], "attack": {"fakebob": {"iterations": 2}}, "modes": "adaptive", "limit": 4}
GAIN = np.array([-1000, 1000], np.float32)


def one_at_a_time(audio):
    return Mean()(audio.reshape(1, -1))


def in_place(audio):
    return Mean()(audio.mul_(2))


@pytest.mark.parametrize(
    ("function", "attacks", "note"),
    [
        (Mean(), ["pgd", "fakebob"], ""),
        (Mean().double(), ["pgd", "fakebob"], ""),
        (in_place, ["pgd", "fakebob"], ""),
        (one_at_a_time, ["pgd", "fakebob"], "one clip at a time"),
        (lambda audio: Mean()(audio / audio.abs().max()), ["pgd", "fakebob"], "batch-mates"),
        (lambda audio: np.mean(audio, axis=1, keepdims=True) * GAIN, ["fakebob"], "passes no gradient"),
        (torch.no_grad()(Mean()), ["fakebob"], "passes no gradient"),
    ],
    ids=["module", "double", "in place", "single", "mates", "numpy", "no_grad"],
)
def test_an_adapter_finds_out_how_its_function_may_be_called(offsets, function, attacks, note):
    cells = asb.evaluate(asb.Classifier(function, SPEAKERS), offsets, **ATTACKS, **QUIET).cells
    assert (cells["attack"].tolist(), set(cells["clean_accuracy"]), set(cells["errors"])) == (attacks, {1}, {0})
    *found, caveat = cells["note"][0].split("; ")
    assert note in "; ".join(found) and bool(note) == bool(found) and "what it was trained on" in caveat


def test_audio_is_resampled_for_the_function_and_gradients_pass():
    tone = torch.sin(2 * torch.pi * 500 * torch.arange(16000) / 16000).requires_grad_()
    model = asb.Embedder(lambda audio: torch.fft.rfft(audio).abs(), sample_rate=8000)
    (spectrum,) = model.embed(Batch.of([tone]))
    assert (len(spectrum), spectrum.argmax()) == (4001, 500)
    assert torch.autograd.grad(spectrum[500], tone)[0].abs().max() > 0


def onnx_file(path, gain):
    nodes = [helper.make_node("ReduceMean", ["x"], ["m"], axes=[1]), helper.make_node("Mul", ["m", "g"], ["y"])]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, None]) for name in "xy")
    graph = helper.make_graph(nodes, "mean", [x], [y], [helper.make_tensor("g", TensorProto.FLOAT, [2], [-gain, gain])])
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8), path)


def exported_file(path, gain):
    free = {0: torch.export.Dim("clips"), 1: torch.export.Dim("samples")}
    torch.export.save(torch.export.export(Mean(gain), (torch.zeros(2, 99),), dynamic_shapes=[free]), path)


@pytest.mark.parametrize(("name", "write"), [("a.onnx", onnx_file), ("a.pt2", exported_file)])
def test_a_file_is_a_model_and_a_replaced_one_is_recomputed(offsets, tmp_path, name, write):
    options = ["models=classifier", f"model.classifier.source={tmp_path / name}", "model.classifier.speakers=[down,up]"]
    for gain, accuracy in ((1000.0, "1.0"), (-1000.0, "0.0")):
        write(tmp_path / name, gain)
        rows = run(offsets, tmp_path / "out", *options, "attacks=[none,pgd]", "modes=adaptive", "limit=4")
        assert [row["clean_accuracy"] for row in rows] == [accuracy] * 2


def test_a_function_is_a_recogniser_on_the_command_line(offsets, tmp_path):
    (tmp_path / "list.csv").write_text("path,text\n" + "".join(f"{path},up\n" for path in offsets.glob("*/*.wav")))
    options = ["models=transcriber", "model.transcriber.source=tests.api.parts:hear", "attacks=none"]
    assert run(tmp_path / "list.csv", tmp_path / "out", *options)[0]["clean_wer"] == "0.5"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("null", "Give module:name"),
        ("nothing.onnx", "does not exist"),
        ("tests.api.parts:nothing", "cannot import"),
        ("tests.api.parts:SPEAKERS", "wraps a function"),
        ("tests.api.parts:hear", "returned a value of type str"),
        ("damaged.pt2", "cannot be read"),
        ("damaged.onnx", "cannot be read"),
    ],
)
def test_a_bad_source_is_named(offsets, tmp_path, monkeypatch, capsys, source, message):
    monkeypatch.chdir(tmp_path)
    for name in ("damaged.pt2", "damaged.onnx"):
        (tmp_path / name).write_text("not a model")
    assert bench(arguments(offsets, tmp_path / "out", "models=embedder", f"model.embedder.source={source}")) == 2
    assert message in capsys.readouterr().err
