"""Rows whose audio is a file's bytes, as Hugging Face's datasets hold it."""

import io

import numpy as np
import pytest
import soundfile

from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.data.in_memory import write_corpus
from asr_sr_bench.errors import UserError

OURS, OTHER = np.random.default_rng(0).integers(-5000, 5000, (2, 4000)).astype(np.int16)


def encoded(samples):
    soundfile.write(content := io.BytesIO(), samples, 16000, format="FLAC")
    return content.getvalue()


@pytest.mark.parametrize(
    ("audio", "expected"),
    [
        ({"bytes": encoded(OURS), "path": "a.flac"}, OURS),
        ({"bytes": encoded(OURS), "path": None}, OURS),
        (encoded(OURS), OURS),
        ({"array": OURS, "path": "a.flac", "sampling_rate": 16000}, OURS),
        ({"bytes": None, "path": "a.flac"}, OTHER),
    ],
    ids=["named", "unnamed", "bare", "decoded", "path alone"],
)
def test_a_rows_own_audio_comes_before_a_file_of_its_name(tmp_path, monkeypatch, audio, expected):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.flac").write_bytes(encoded(OTHER))
    (found,) = read_corpus(write_corpus([{"audio": audio, "text": "hi"}], tmp_path / "rows"))
    np.testing.assert_array_equal(read_audio(found.path) * 32768, expected)


def test_a_row_with_neither_bytes_nor_a_path_is_named(tmp_path):
    with pytest.raises(UserError, match=r'data\[0\] has no "array", "bytes" or "path"'):
        write_corpus([{"audio": {"bytes": None, "path": None}}], tmp_path)
