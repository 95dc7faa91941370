"""Properties of the Kaldi reader, on files written here from the description of the format."""

import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from asr_sr_bench.errors import UserError
from asr_sr_bench.models.formats.kaldi_io import KaldiReader

seeded = settings(derandomize=True, deadline=None, max_examples=60)
forms = st.sampled_from(["F", "D", "text"])
matrices = arrays(np.float32, st.tuples(st.integers(1, 5), st.integers(1, 5)), elements=st.floats(-1e6, 1e6, width=32))


def encode(form, kind, rows, *shape):
    if form == "text":
        return (" [\n" + "\n".join(" ".join(repr(float(x)) for x in row) for row in rows) + " ]\n").encode()
    sizes = b"".join(b"\4" + struct.pack("<i", size) for size in shape)
    return f"{form}{kind} ".encode() + sizes + np.concatenate(rows).astype("<f4" if form == "F" else "<f8").tobytes()


def sample(form, matrix):
    size = min(matrix.shape)
    scalars = b"7 0.25 T " if form == "text" else b"\4" + struct.pack("<i", 7) + b"\10" + struct.pack("<d", 0.25) + b"T"
    vector, whole = encode(form, "V", matrix[:1], matrix.shape[1]), encode(form, "M", matrix, *matrix.shape)
    triangle = encode(form, "P", [matrix[row, : row + 1] for row in range(size)], size)
    return b"<Sample> " + scalars + vector + whole + triangle + b"</Sample>"


def read(form, data):
    file = KaldiReader(Path("sample"), data, binary=form != "text").after("<Sample>")
    parts = file.count(), file.number(), file.flag(), file.vector(), file.matrix(), file.symmetric()
    file.token("</Sample>")
    return parts


@seeded
@given(forms, matrices)
def test_what_was_written_is_read_back(form, matrix):
    *scalars, vector, whole, symmetric = read(form, sample(form, matrix))
    lower = np.tril(matrix[: min(matrix.shape), : min(matrix.shape)])
    assert scalars == [7, 0.25, True]
    assert np.array_equal(vector, matrix[0])
    assert np.array_equal(whole, matrix)
    assert np.array_equal(symmetric, lower + np.tril(lower, -1).T)


@settings(seeded, max_examples=12)
@given(forms, matrices)
def test_a_file_cut_anywhere_is_refused(form, matrix):
    data = sample(form, matrix)
    for size in range(len(data)):
        with pytest.raises(UserError, match="sample is truncated"):
            read(form, data[:size])


@settings(seeded, max_examples=300)
@given(forms, matrices, st.integers(0, 1000), st.binary(min_size=1, max_size=4))
def test_damage_gives_finite_values_or_a_clear_error(form, matrix, place, junk):
    data = sample(form, matrix)
    place %= len(data)
    try:
        parts = read(form, data[:place] + junk + data[place + len(junk) :])
    except UserError as error:
        assert str(error).startswith("sample is truncated, damaged")
    else:
        assert all(np.isfinite(np.asarray(part)).all() for part in parts)


@pytest.mark.parametrize(
    "data",
    [
        b"\0BFM \4\xff\xff\xff\x7f\4\xff\xff\xff\x7f",
        b"\0BFM \4\xff\xff\xff\xff\4\1\0\0\0",
        b"\0BCM \4\1\0\0\0\4\1\0\0\0",
        b"[ 1 2\n 3 ]",
        b"[ 1 nan ]",
        b"[ 1 two ]",
    ],
    ids=["huge", "negative", "compressed", "ragged", "nan", "word"],
)
def test_impossible_matrices_are_refused(tmp_path, data):
    (tmp_path / "transform.mat").write_bytes(data)
    with pytest.raises(UserError, match=r"transform\.mat is truncated, damaged"):
        KaldiReader.open(tmp_path / "transform.mat").matrix()
