"""What a list of 500,000 trials over 5,000 files costs beyond embedding them. Run it on a quiet machine.

scripts/run scripts/long_list.py DIR
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from asr_sr_bench.audio.io import read_audio, write_wav
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.data.corpus import read_corpus

FILES, TRIALS, SAMPLES = 5000, 500_000, 2 * SAMPLE_RATE
EMBEDDING_ALONE = """
import pathlib, sys, torch
from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.batch import Batch
from asr_sr_bench.models.resemblyzer import Resemblyzer
model, paths = Resemblyzer().eval(), sorted(pathlib.Path(sys.argv[1]).rglob("*.wav"))
with torch.no_grad():
    for start in range(0, len(paths), 32):
        model.embed(model.features(Batch.of([read_audio(path) for path in paths[start : start + 32]])))
"""


def write_list(corpus: Path, folder: Path) -> None:
    """Cuts of the corpus's recordings, and trials of which half are targets, as in VoxCeleb's lists."""
    generator, names = np.random.default_rng(0), []
    for number, utterance in zip(range(FILES), itertools.cycle(read_corpus(corpus))):
        waveform = read_audio(utterance.path)
        start = generator.integers(max(1, len(waveform) - SAMPLES))
        names.append(f"{utterance.speaker}/{number}.wav")
        write_wav(folder / "wav" / names[-1], waveform[start : start + SAMPLES])
    speakers = np.unique([name.partition("/")[0] for name in names], return_inverse=True)[1]
    same, other = speakers[:, None] == speakers, ~np.eye(FILES, dtype=bool)
    with (folder / "trials.txt").open("w") as file:
        for label, wanted in enumerate((~same, same & other)):
            for pair in generator.choice(np.flatnonzero(wanted), TRIALS // 2, replace=False):
                file.write(f"{label} {names[pair // FILES]} {names[pair % FILES]}\n")


def measure(*arguments: str) -> tuple[float, float]:
    """A Python process's seconds and peak megabytes."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The run failed.")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        write_list(Path(sys.argv[1]), Path(folder))
        bench = [str(Path(__file__).parents[1] / "bench.py"), "models=resemblyzer", "attacks=none", "modes=adaptive"]
        bench += [f"data.root={folder}/wav", f"data.trials={folder}/trials.txt", f"out={folder}/out"]
        alone, whole = measure("-c", EMBEDDING_ALONE, folder), measure(*bench, "wandb.mode=offline")
    for name, (seconds, megabytes) in {"embedding alone": alone, "bench.py": whole}.items():
        print(f"{name:<16}{seconds:>8.1f} s{megabytes:>8.0f} MB")


if __name__ == "__main__":
    main()
