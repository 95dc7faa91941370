"""A call of 11 minutes, in which each word is a tone, and recognisers that fail on it at known times."""

import json
import shlex
import sys

import numpy as np
import pytest
import soundfile

import asr_sr_bench as asb
from asr_sr_bench.commands.main import bench
from asr_sr_bench.decision import Decision, Passage
from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.models.command import Command
from asr_sr_bench.results.anonymous import Anonymiser
from asr_sr_bench.results.run import load_run
from tests.metrics.test_lapses import VOCABULARY
from tests.offsets import QUIET, table

SECONDS, TONE = 660, 8000
MUMBLED, LOOPED = range(120, 180), 400
WORDS = np.random.default_rng(0).integers(len(VOCABULARY), size=SECONDS)
HEARD_SAMPLES = []


class Tones(Recogniser):
    """Hears a word in each tone that is loud enough, and is caught in a loop by a very loud one."""

    window_samples = 30 * 16_000

    def decode(self, encoded):
        return [decision.answer for decision in self.decide(encoded)]

    def decide(self, encoded):
        HEARD_SAMPLES.extend(encoded.sizes)
        heard = [tuple(self.passages(row.numpy())) for row in encoded.rows()]
        return [Decision(" ".join(passage.text for passage in own), passages=own) for own in heard]

    def passages(self, samples):
        peaks = np.abs(samples[: len(samples) // 160 * 160]).reshape(-1, 160).max(axis=1)
        for start, end in np.flatnonzero(np.diff(peaks > 0.05, prepend=False, append=False)).reshape(-1, 2):
            hertz = 10 * np.abs(np.fft.rfft(samples[160 * start + 800 :][:1600], 1600)).argmax()
            loop = " thank you" * 20 if peaks[start:end].max() > 0.5 else ""
            yield Passage(start / 100, end / 100, VOCABULARY[(hertz - 500) // 20] + loop)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """The call, and its first 100 s as a clip of their own. Each second has half a second of tone."""
    root, samples = tmp_path_factory.mktemp("calls"), np.zeros((SECONDS, 16_000), np.float32)
    samples[:, :TONE] = 0.2 * np.sin(2 * np.pi / 16_000 * np.outer(500 + 20 * WORDS, np.arange(TONE)))
    samples[MUMBLED] /= 10
    samples[LOOPED] *= 4
    rows = ["path,text"]
    for name, seconds in (("call", slice(None)), ("clip", slice(110, 210))):
        soundfile.write(root / f"{name}.wav", samples[seconds].ravel(), 16_000)
        rows.append(f"{name}.wav,{' '.join(VOCABULARY[word] for word in WORDS[seconds])}")
    (root / "manifest.csv").write_text("\n".join(rows))
    return root


def arguments(corpus, out, *more):
    return [f"data.root={corpus / 'manifest.csv'}", f"out={out}", *QUIET, *more]


TONES = ["models=tones", "model.tones.type=tests.studies.test_recordings:Tones"]


@pytest.fixture(scope="module")
def out(corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    assert (
        bench(arguments(corpus, out, *TONES, "attacks=none", "channels=[none,noise]", "channel.noise.snr_db=30")) == 0
    )
    return out


def test_a_call_is_scored_whole_under_a_channel_though_its_model_hears_only_pieces(out):
    rows = [row for row in table(out / "utterances.csv") if (row["id"], row["mode"]) == ("call", "adaptive")]
    assert [(float(row["word_errors"]), float(row["words"])) for row in rows] == [(60 + 40, SECONDS)] * 2
    assert float(rows[1]["snr_db"]) == pytest.approx(30, abs=0.01)
    assert soundfile.info(out / rows[1]["audio"]).duration == SECONDS
    assert max(HEARD_SAMPLES) < SECONDS * 16_000 / 4


def test_the_skipped_minute_and_the_loop_are_found_and_shown_with_their_times(out):
    lapses = {row["id"][:4]: json.loads(row["lapses"]) for row in table(out / "utterances.csv")}
    found = [(lapse["kind"], lapse["words"], lapse["start"], lapse["end"]) for lapse in lapses["call"] + lapses["clip"]]
    assert found == [("skipped", 60, 119.5, 180), ("loop", 40, 400, 400.5), ("skipped", 60, 9.5, 70)]
    clean, noisy = (each["sentence"] for each in json.loads((out / "findings.json").read_text())["findings"][-2:])
    assert clean.startswith("On clean audio, tones has 2 skipped passages (120 words) and 1 loop (40 words) in 2 long")
    assert noisy.startswith("In noise at 30 dB")
    page = (out / "report.html").read_text()
    assert "from 1:59 to 3:00" in page and "From 6:38" in page and "thank you thank you" in page


def test_a_service_outside_gets_the_lapses_without_their_words(out, tmp_path):
    run = Anonymiser({}).run(load_run(out), tmp_path)
    assert sum(finding.kind == "lapse" for finding in run.findings) == 2
    assert "thank" not in str([result.records for result in run.results])


def test_two_recordings_give_no_interval(out):
    assert all(
        not row.get("clean_wer_low") and not row.get("adversarial_wer_low") for row in table(out / "results.csv")
    )


def test_a_program_gets_the_call_in_one_file(corpus, tmp_path):
    program = shlex.join([sys.executable, "-S", "-c", "import os, sys; print('x', os.path.getsize(sys.argv[1]))"])
    run = asb.evaluate(Command(program), corpus / "manifest.csv", attacks="none", save_report=False)
    assert f"x {44 + 2 * 16_000 * SECONDS}" in list(run.utterances["prediction"])


def test_a_function_gets_the_call_whole(corpus):
    run = asb.evaluate(
        asb.Transcriber(lambda audio: f"x {len(audio)}"), corpus / "manifest.csv", attacks="none", save_report=False
    )
    assert f"x {16_000 * SECONDS}" in list(run.utterances["prediction"])


def test_an_attack_says_how_to_get_short_clips(corpus, tmp_path, capsys):
    assert bench(arguments(corpus, tmp_path, *TONES, "attacks=kenansville")) == 2
    message = capsys.readouterr().err
    assert all(words in message for words in ("call.wav", "11 minutes", "start and end", "attacks=none"))
