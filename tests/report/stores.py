"""Run folders written straight into a store, with verdicts that the test chooses."""

import torch

from asr_sr_bench.audio.io import write_wav
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.results.cell import Traits
from asr_sr_bench.results.run import load_run
from asr_sr_bench.results.store import Cell, Store


class Grid:
    def __init__(self, out):
        self.out, self.store, self.cells = out, Store(out), []

    def add(
        self,
        correct,
        attack="pgd",
        defense="none",
        mode="adaptive",
        *,
        model="net",
        task="csi_ne",
        epsilon=0.002,
        clean=None,
        swept=None,
        params=None,
        traits=None,
        columns=lambda row: {},
        first=0,
        corpus="corpus",
        audio=False,
        channel="none",
    ):
        """One cell. `correct` has each accuracy, or None for an error. `columns` adds to a record; None drops."""
        params = {"targeted": False, "max_queries": None, **(swept or {}), **(params or {})}
        direct = mode == "adaptive" or defense == "none"
        key = digest(model, task, attack, defense, direct, epsilon, params, channel)
        items, records = {}, {}
        for row, value in enumerate(correct):
            name, item = f"u{first + row}", digest(corpus, first + row)
            items[item] = str(self.out / corpus / f"{name}.wav")
            records[item] = {"id": name, "error": "out of memory"}
            if value is not None:
                records[item] = {
                    **{"id": name, "label": "ann", "clean_prediction": "ann", "prediction": "ann" if value else "bob"},
                    **{"clean_correct": 1.0 if clean is None else clean[row], "correct": value, "success": 1 - value},
                    "audio": self._record_audio(corpus, name, key, row) if audio else None,
                    **columns(row),
                }
                records[item] = {column: value for column, value in records[item].items() if value is not None}
        bounded = epsilon is not None and attack != "none"
        traits = traits or Traits(
            access="gradients",
            budget=f"ε = {epsilon:g}" if bounded else None,
            epsilon=epsilon if bounded else None,
            unbounded=not bounded and attack != "none",
            direct=direct,
        )
        cell = Cell(model, task, attack, defense, mode, params, key, items, list(swept or ()), traits, channel)
        self.cells.append(cell)
        self.store.put(f"cells/{key}", records)
        return self

    def _record_audio(self, corpus, name, key, row):
        tone = 0.3 * torch.sin(torch.arange(8000) * (0.1 + 0.05 * row))
        write_wav(self.out / corpus / f"{name}.wav", tone)
        write_wav(self.out / "audio" / key / f"{name}.wav", tone + 0.002 * torch.sin(torch.arange(8000) * 2.0))
        return f"audio/{key}/{name}.wav"

    def run(self):
        self.store.write_grid(self.cells)
        return load_run(self.out)


def right(count, among=20):
    """The first `count` utterances are right."""
    return [1.0] * count + [0.0] * (among - count)
