import gc
import logging
import os
import random
import signal
import warnings

import numpy as np
import pandas
import pytest
import soxr
import torch

import asr_sr_bench as asb
from asr_sr_bench.defenses.base import Defense
from tests.api.parts import QUIET, SPEAKERS, Mean, keys, rows_of
from tests.own_parts import Dropping

PGD = {"attacks": "pgd", "modes": "adaptive", **QUIET}
CLEAN = {**PGD, "attacks": "none"}


@pytest.fixture
def model():
    return asb.Classifier(Mean(), SPEAKERS)


FORMS = {
    "float64": lambda corpus: rows_of(corpus, "float64"),
    "int16": lambda corpus: rows_of(corpus, "int16"),
    "frame": lambda corpus: pandas.DataFrame(rows_of(corpus)),
    "columns": lambda corpus: pandas.DataFrame(rows_of(corpus)).to_dict("list"),
    "generator": lambda corpus: (row for row in rows_of(corpus)),
    "tensors": lambda corpus: [row | {"audio": torch.tensor(row["audio"])[None]} for row in rows_of(corpus)],
    "stereo": lambda corpus: [row | {"audio": np.stack([row["audio"]] * 2, axis=1)} for row in rows_of(corpus)],
    "datasets": lambda corpus: [r | {"audio": {"array": r["audio"], "sampling_rate": 16000}} for r in rows_of(corpus)],
    "paths": lambda corpus: pandas.DataFrame([{"path": p, "speaker_id": p.parent.name} for p in corpus.glob("*/*")]),
}


@pytest.mark.parametrize("form", FORMS)
def test_data_in_any_form_is_the_folder(model, offsets, tmp_path, form):
    asb.evaluate(model, offsets, out=tmp_path / "folder", **CLEAN)
    run = asb.evaluate(model, FORMS[form](offsets), out=tmp_path / "form", **CLEAN)
    assert keys(tmp_path / "form") == keys(tmp_path / "folder") and len(run.utterances) == 20


def test_rates_are_converted_and_numbers_name_speakers(offsets):
    rows = [
        row | {"audio": soxr.resample(row["audio"], 16000, 48000), "sample_rate": 48000} for row in rows_of(offsets)
    ]
    frame = pandas.DataFrame(rows).assign(speaker=lambda f: (f["speaker"] == "up") * 7.0, gender=np.nan)
    lengths = set()
    model = asb.Classifier(lambda audio: lengths.add(audio.shape[1]) or Mean()(audio), [0, 7])
    assert set(asb.evaluate(model, frame, **CLEAN).utterances["label"]) == {"0", "7"}
    assert set(range(2000, 3000, 100)) <= lengths


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": Mean()}, "wrapped in an adapter"),
        ({"models": asb.Classifier(Mean(), ["a", "b", "c"])}, "one logit for each of its 3 speakers|does not know"),
        ({"models": asb.Embedder(lambda audio: audio)}, r"as many for each clip"),
        ({"data": []}, "no rows"),
        ({"data": np.zeros((2, 4000))}, r"data\[0\] is a ndarray"),
        ({"data": [{"speaker": "up"}]}, r'data\[0\] has no "audio"'),
        ({"data": [{"audio": np.ones(4000, int), "speaker": "up"}]}, "int64, which has no known full scale"),
        ({"data": [{"audio": (np.ones(4000), 16000), "speaker": "up"}]}, "sample_rate"),
        ({"data": [{"audio": np.ones((40, 4000)), "speaker": "up"}]}, "must be one clip"),
        ({"data": [{"audio": np.full(4000, np.nan), "speaker": "up"}]}, "NaN"),
        ({"data": [{"audio": np.arange(4000.0), "speaker": "up"}]}, "full scale"),
        ({"data": {"audio": [np.ones(4000)], "speaker": "up"}}, "columns of one length"),
        ({"limt": 3}, 'Did you mean "limit"'),
        ({"limit": object()}, "limit is a object"),
        ({"attacks": [torch.nn.Identity()]}, "is not an attack"),
        ({"defenses": [torch.nn.Identity()]}, "must subclass"),
        ({"attacks": {"pgd": {"steps": 3}}}, r"Parameters go in attack="),
        ({"trainer": {"devises": 2}}, "trainer.devices"),
    ],
)
def test_bad_input_raises_an_error_that_names_its_cause(model, offsets, arguments, message):
    with pytest.raises(asb.UserError, match=message):
        asb.evaluate(**{"models": model, "data": offsets, **CLEAN, **arguments})


def state():
    loggers = [logging.root, logging.getLogger("pytorch_lightning"), logging.getLogger("wandb")]
    return [
        (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        (torch.get_num_threads(), torch.get_default_dtype(), torch.is_grad_enabled(), torch.backends.cudnn.benchmark),
        (torch.are_deterministic_algorithms_enabled(), torch.get_float32_matmul_precision()),
        ([(logger.level, list(logger.handlers)) for logger in loggers], list(warnings.filters), dict(os.environ)),
        [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
    ]


def test_a_call_leaves_the_process_and_the_callers_modules_as_they_were(offsets, tmp_path):
    net, defense = torch.nn.Sequential(Mean(), torch.nn.BatchNorm1d(2), torch.nn.Dropout().eval()), Dropping()
    net(torch.zeros(2, 9)).sum().backward()
    net[1].bias.requires_grad_(False)

    def of_modules():
        weights = {name: tensor.tolist() for name, tensor in net.state_dict().items()}
        learning = [(each.requires_grad, each.grad.tolist()) for each in net.parameters()]
        return weights, learning, [layer.training for layer in (*net.modules(), *defense.modules())]

    options = PGD | {"wandb": {"mode": "offline"}, "trainer": {"deterministic": True, "enable_progress_bar": False}}
    with torch.no_grad():
        before = state(), of_modules()
        run = asb.evaluate(asb.Classifier(lambda audio: net(audio), SPEAKERS), offsets, defenses=defense, **options)
        asb.train(data=offsets, epochs=1, crop_seconds=0.2, out=tmp_path, wandb=options["wandb"], seed=5)
        assert (state(), of_modules()) == before
    assert run.cells["adversarial_accuracy"].tolist() == [0.4]
    assert len([*run.out.glob("wandb/offline-run-*"), *tmp_path.glob("wandb/offline-run-*")]) == 2


def test_ctrl_c_is_a_keyboard_interrupt_and_the_call_resumes(model, offsets, tmp_path, monkeypatch, capsys):
    from tests.offsets import Faulty

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts out ignoring it
    options, before = {"defenses": Faulty, "batch_size": 2, "out": tmp_path, **PGD}, state()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setenv("FAULT", "SIGINT")
        asb.evaluate(model, offsets, **options)
    assert state() == before
    assert asb.evaluate(model, offsets, **options).cells["n"].tolist() == [20]
    assert "14 of them already stored" in capsys.readouterr().out


def test_results_are_reused_only_for_the_same_objects(offsets, tmp_path, capsys):
    net, calls = Mean(), []

    class Scale(Defense):
        gain = 1.0

        def forward(self, batch):
            return batch.with_values(batch.values * torch.where(batch.lengths > 2450, self.gain, 1.0)[:, None])

    def accuracy(function, defense):
        run = asb.evaluate(asb.Classifier(function, SPEAKERS), offsets, defenses=defense, out=tmp_path, **CLEAN)
        return run.cells["clean_accuracy"][0], "already stored" in capsys.readouterr().out

    def counted(audio):
        calls.append(len(audio))
        return net(audio)

    def wrong_on_long_clips(audio):
        return net(audio) * (-1 if audio.shape[1] in range(2500, 2901, 100) else 1)

    defense = Scale()
    assert [accuracy(counted, defense), accuracy(counted, Scale())] == [(1, False), (1, True)]
    assert accuracy(wrong_on_long_clips, defense) == (0.5, False)
    defense.gain = -1.0
    assert accuracy(counted, defense) == (0.5, False)
    net.gain.data *= -1
    assert accuracy(counted, Scale()) == (0, False)


def test_a_temporary_folder_lasts_as_long_as_its_run_and_a_dry_run_writes_nothing(model, offsets, tmp_path):
    run = asb.evaluate(model, rows_of(offsets), **PGD)
    out = run.out
    assert asb.load_run(out).cells.equals(run.cells) and run.groups.empty
    assert "the right speaker for 40% of the clips" in repr(run)
    del run
    gc.collect()
    assert not out.parent.exists()
    assert asb.evaluate(model, rows_of(offsets), out=tmp_path / "dry", dry_run=True, **PGD).cells.empty
    assert not (tmp_path / "dry").exists()


def test_what_a_notebook_shows_stays_text_and_plays_the_chosen_rows(model, offsets):
    run = asb.evaluate({"<script>": model}, offsets, **PGD)
    page = run._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page and page.count("<audio") == 2
    played = run.listen(run.utterances.sort_values("id").tail(1))
    assert "up/9" in played and played.count("data:audio/flac") == 2
    with pytest.raises(asb.UserError, match="rows of this run"):
        run.listen(run.utterances.tail(1).reset_index())
