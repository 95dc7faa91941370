"""A file of key terms gives the same terms however it was saved, or a message that names the line."""

import pytest

from asr_sr_bench.data.key_terms import read_key_terms, write_key_terms
from asr_sr_bench.errors import UserError

TERMS = ("warfarin", "Crohn's disease", "1,500 mg", "Ménière")


def read(folder, text, encoding="utf-8"):
    (folder / "terms.txt").write_bytes(text.encode(encoding))
    return read_key_terms(folder / "terms.txt")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("warfarin\nCrohn's disease\n1,500 mg\nMénière", "utf-8"),
        (
            "Key terms\r\n warfarin \r\n\r\nCrohn’s\u00a0disease\r\n1,500 mg\r\nMe\u0301nie\u0300re\r\nWARFARIN",
            "utf-16",
        ),
        ('sep=,\nterm,,\n"warfarin",,\nCrohn\'s disease,,\n,,\n"1,500 mg",,\nMénière,,\n', "utf-8-sig"),
        ("Our list\n\nKind;Term\ndrug;warfarin\n;Crohn's disease\n\ndose;1,500 mg\nnone;\n;Ménière\n", "utf-8"),
        ("# drugs, by name\n- warfarin  # a thinner, too\n* Crohn's disease\n3. 1,500 mg\n• Ménière\n", "utf-8"),
    ],
)
def test_every_form_gives_the_same_terms(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == TERMS


def test_a_list_from_python_is_read_as_it_was_given(tmp_path):
    terms = ("term", "diabetes, type 2", 'the "red" pill', "#metoo")
    assert read_key_terms(write_key_terms(terms, tmp_path)) == terms


def test_signs_and_quoted_commas_belong_to_their_terms(tmp_path):
    assert read(tmp_path, '#1 priority\n-5 degrees\n"diabetes, type 2"') == (
        "#1 priority",
        "-5 degrees",
        "diabetes, type 2",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("aspirin\nwarfarin, heparin", "line 2: .* several terms or columns"),
        ("warfarin\tdrug", "line 1: .* several terms or columns"),
        ("warfarin,5", "several terms or columns"),
        ("warfarin\n---", 'line 2: "---" has no word'),
        ("term\n", "holds no key terms"),
        ("Our list\n\nterm\nwarfarin", "line 3: .* heading under a title"),
        ("term,kind\n1,500 mg,dose", "line 2 has more cells"),
        ("<b>warfarin</b>", "holds HTML"),
        ("word " * 13, "too long for a key term"),
        ("# nothing\n\n", "holds no key terms"),
        ("a\n" * 100_001, "the limit is 100,000"),
    ],
    ids=range(11),
)
def test_what_could_never_match_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)
