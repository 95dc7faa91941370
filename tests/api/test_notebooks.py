"""In a real Jupyter kernel."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

SETTING = """
import logging, random, warnings
import numpy as np, torch
from torch import nn

torch.manual_seed(0)
noise = np.random.default_rng(0).normal(0, 0.1, (16, 6000)).astype("float32")
noise[1::2] = noise[1::2].cumsum(axis=1) % 0.2
clips = [{"audio": row[: 4000 + 500 * (n % 3)], "speaker": n % 2} for n, row in enumerate(noise)]

def state():
    seeds = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    return seeds, torch.get_num_threads(), logging.root.level, list(logging.root.handlers), list(warnings.filters)
"""
TEN_LINES = """
import asr_sr_bench as asb
class Net(torch.nn.Sequential):
    def forward(self, audio):
        return super().forward(audio[:, None]).mean(dim=2)
net = Net(nn.Conv1d(1, 8, 64, 32, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Conv1d(8, 2, 1, bias=False))
before = state(), {name: value.clone() for name, value in net.state_dict().items()}
run = asb.evaluate(asb.Classifier(net, [0, 1]), clips, attacks="pgd", batch_size=8, out="eight")
run
"""
CHECKS = """
assert state() == before[0]
assert all(value.equal(before[1][name]) for name, value in net.state_dict().items())
assert all(layer.training for layer in net.modules()) and all(each.requires_grad for each in net.parameters())
alone = asb.evaluate(asb.Classifier(net, [0, 1]), clips, attacks="pgd", batch_size=1, save_report=False)
assert len(run.utterances) == 32 and (run.utterances["linf"] > 0).all()
once_a_batch = "undeclared_random"
apart = ["source", once_a_batch]
assert run.utterances.drop(columns=apart).equals(alone.utterances.drop(columns=apart))
assert run.utterances[once_a_batch].max() == alone.utterances[once_a_batch].max() == 0
"""
OWN_CLASSES_ON_TWO_RANKS = """
from asr_sr_bench.defenses.base import Defense
class Gain(Defense):
    def __init__(self, gain: float = 1.0):
        super().__init__()
        self.gain = gain
    def forward(self, batch):
        return batch.with_values(self.gain * batch.values)
options = dict(attacks="pgd", defenses=[None, Gain, Gain(0.5)], batch_size=4, save_report=False, out="eight")
two = asb.evaluate(asb.Classifier(net, [0, 1]), clips, trainer={"devices": 2, "accelerator": "cpu"}, **options)
assert two.cells["n"].tolist() == [16] * 6
asb.evaluate(asb.Classifier(net, [0, 1]), clips, **options).cells.equals(two.cells)
"""


def execute(notebook, folder):
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]


def printed(outputs):
    return "".join(output.get("text", "") for output in outputs)


def test_a_module_of_the_notebook_is_attacked_and_left_as_it_was(tmp_path):
    assert len(TEN_LINES.strip().splitlines()) <= 10
    cells = [nbformat.v4.new_code_cell(code) for code in (SETTING, TEN_LINES, CHECKS, OWN_CLASSES_ON_TWO_RANKS)]
    _, attack, _, ranks = execute(nbformat.v4.new_notebook(cells=cells), tmp_path)
    shown = attack[-1].data["text/html"]
    assert "classifier, task csi_ne, ε = 0.002" in shown and "<audio" in shown
    assert ranks[-1].data["text/plain"] == "True" and "80 results in all, 80 of them already stored" in printed(ranks)


def test_the_tutorial_ends_in_a_verdict_and_clips(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[2] / "docs" / "tutorial.ipynb", 4)
    *_, verdict, cells, clips = (outputs[-1].data["text/html"] for outputs in execute(notebook, tmp_path)[2:])
    assert "the system has 100.0% accuracy when clean" in verdict
    assert cells.count("<tr>") == 8 and clips.count("<audio") == 4
