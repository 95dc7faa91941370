import numpy as np
import pytest
import soundfile

from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError

SAMPLES = np.random.default_rng(0).integers(-9000, 9000, 8000, dtype=np.int16)
PROBLEMS = {
    "gone": "is missing",
    "blank": "is empty",
    "cut": "is truncated",
    "quiet": "is silent",
    "offset": "is silent",
    "brief": "is too short",
    "endless": "is too long",
    "undefined": "holds NaN",
    "words": "is truncated, damaged or not audio",
}


def store(folder, name, samples, rate=16_000, subtype=None):
    soundfile.write(folder / name, samples, rate, subtype)
    return Utterance(name, folder / name)


@pytest.fixture
def mixed(tmp_path):
    contents = {"quiet": SAMPLES % 2, "offset": SAMPLES * 0 + 500, "brief": SAMPLES[:399], "cut": SAMPLES}
    for name, samples in (contents | {"endless": np.tile(SAMPLES, 5), "good": SAMPLES[:400]}).items():
        store(tmp_path, f"{name}.wav", samples)
    store(tmp_path, "undefined.wav", np.full(800, np.nan), subtype="FLOAT")
    (tmp_path / "cut.wav").write_bytes((tmp_path / "cut.wav").read_bytes()[:9000])
    (tmp_path / "blank.wav").touch()
    (tmp_path / "words.wav").write_text("not audio at all")
    return [Utterance(name, tmp_path / f"{name}.wav") for name in [*PROBLEMS, "good"]]


def test_all_problems_come_in_one_message(mixed):
    checker = Checker(400, skip_bad=False, max_seconds=2)
    checker.check(mixed[:3])
    checker.check(mixed[3:])
    with pytest.raises(UserError, match=r"(?s)9 audio files.*data\.skip_bad=true") as error:
        checker.finish()
    for name, problem in PROBLEMS.items():
        assert f"{name}.wav {problem}" in str(error.value)


def test_skipping_keeps_the_good_and_records_the_rest(mixed):
    checker = Checker(400, skip_bad=True, max_seconds=2)
    assert [(item.id, item.samples) for item in checker.check(mixed)] == [("good", 400)]
    checker.finish()
    assert {path.stem for path in checker.skipped} == set(PROBLEMS)


def test_a_file_is_decoded_and_counted_once(tmp_path):
    utterance, checker = store(tmp_path, "a.wav", SAMPLES, rate=8_000), Checker(1, skip_bad=False)
    first = checker.check([utterance, utterance])[0]
    utterance.path.unlink()
    assert checker.check([utterance]) == [first]
    assert (first.samples, checker.converted) == (16_000, 1)


def test_the_digest_follows_the_audio_and_not_the_file(tmp_path):
    changed = SAMPLES.copy()
    changed[-1] += 1
    files = [store(tmp_path, "a.wav", SAMPLES), store(tmp_path, "b.flac", SAMPLES), store(tmp_path, "c.wav", changed)]
    a, b, c = Checker(1, skip_bad=False).check(files)
    assert a.digest == b.digest != c.digest


def test_a_batch_is_padded_and_refuses_a_file_that_changed(tmp_path):
    checked = Checker(1, False).check([store(tmp_path, "b.wav", SAMPLES[:3]), store(tmp_path, "a.wav", SAMPLES[:2])])
    batch = load_batch(checked)
    assert (batch.ids, batch.lengths.tolist()) == (("b.wav", "a.wav"), [3, 2])
    assert (batch.values * 32768).tolist() == [list(SAMPLES[:3]), [*SAMPLES[:2], 0]]
    store(tmp_path, "a.wav", SAMPLES[2:4])
    with pytest.raises(UserError, match=r"a\.wav changed"):
        load_batch(checked)
