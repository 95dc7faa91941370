import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_sr_bench.data.text import Sentence, read_sentences, read_text
from asr_sr_bench.errors import UserError

SAVED_AS = [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")), st.sampled_from(SAVED_AS))
def test_any_text_that_notepad_saves_reads_back(tmp_path_factory, text, saved_as):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes((saved_as[0] + text.replace("\n", "\r\n")).encode(saved_as[1]))
    assert read_text(path) == text


@pytest.mark.parametrize("content", ["it’s a café".encode("cp1252"), "plain".encode("utf-16-le"), b"\x89PNG\0\0"])
def test_an_encoding_that_would_need_a_guess_is_refused(tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(UserError, match=r"a\.txt is not text in UTF-8.*CSV UTF-8"):
        read_text(tmp_path / "a.txt")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"gone\.txt cannot be read"):
        read_text(tmp_path / "gone.txt")


def test_sentences_are_numbered_by_line_and_tidied(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text('It’s “so”.\n\n \n"Well,\u00a0 say ""no""."\n"Yes" or "no"\nLast', encoding="utf-8")
    expected = [("1", 'It\'s "so".'), ("4", 'Well, say "no".'), ("5", '"Yes" or "no"'), ("6", "Last")]
    assert read_sentences(path) == [Sentence(*pair) for pair in expected]
    assert [sentence.id for sentence in read_sentences(path, limit=2)] == ["1", "4"]


def test_an_accent_that_follows_its_letter_is_joined_to_it(tmp_path):
    (tmp_path / "a.txt").write_text("Jose\u0301 is at the cafe\u0301.", encoding="utf-8")
    assert read_sentences(tmp_path / "a.txt") == [Sentence("1", "Jos\u00e9 is at the caf\u00e9.")]


@pytest.mark.parametrize("line_break", "\v\f\x85\u2028\u2029")
def test_a_word_processors_line_break_parts_two_sentences(tmp_path, line_break):
    (tmp_path / "a.txt").write_text(f"One.{line_break}Two.", encoding="utf-8")
    assert [sentence.text for sentence in read_sentences(tmp_path / "a.txt")] == ["One.", "Two."]


@pytest.mark.parametrize(("text", "message"), [("\n\n", "no sentences"), ("Fine.\n" + "a" * 1001, "line 2: 1001")])
def test_bad_sentence_files_are_refused(tmp_path, text, message):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(UserError, match=message):
        read_sentences(tmp_path / "a.txt")


def test_reading_text_does_not_import_torch():
    subprocess.run([sys.executable, "-c", "import sys, asr_sr_bench.data.text; sys.exit('torch' in sys.modules)"],
                   check=True)  # fmt: skip
