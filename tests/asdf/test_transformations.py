import pytest
import torch
import transformers

from asr_sr_bench.asdf.augmenter import Augmenter, insertions
from asr_sr_bench.asdf.cases import Text
from asr_sr_bench.asdf.grammar import other_number, simple_past
from asr_sr_bench.asdf.homophones import Homophones
from asr_sr_bench.asdf.transformations import Mutator, build_rule, deletion
from tests.asdf.parts import verdict
from tests.asdf.tiny_bert import WORDS, tiny_bert

KNIGHT = "the knight rides to the old town"


def mutate(name, *failures, corpus=()):
    return {text.id: text.text for text in Mutator({name: build_rule(name, "", None, 0)}, corpus)(failures)}


def test_the_knight_under_each_rule():
    failure = verdict(KNIGHT, KNIGHT, "the night rides to the old down", id="7")
    assert mutate("deletion", failure) == {"m_7_1": "knight to the old town", "m_7_2": "the knight rides to the town"}
    assert mutate("plurality", failure) == {"m_7": "the knights rides to the old towns"}
    assert mutate("tense", failure) == {"m_7": "the knight rode to the old town"}
    homophones = mutate("homophone", failure)
    assert list(homophones) == ["m_7_night"]
    assert "night" in homophones["m_7_night"].split()


@pytest.mark.parametrize(
    ("text", "expected"), [("a x b c x d e", "x x e"), ("x a b", "x b"), ("a b x", "a x"), ("a x x b c", "x x c")]
)
def test_deletion_marks_every_occurrence_before_it_deletes(text, expected):
    assert deletion(text.split(), ["x"]) == {"_1": expected.split()}


def test_unchanged_repeated_and_corpus_texts_are_dropped():
    assert mutate("deletion", verdict("town", "town", "down")) == {}
    assert mutate("tense", verdict("He ran.", "he ran", "he rang")) == {}
    twins = [verdict(f"{word} town", f"{word} town", word, id=word) for word in ("old", "new")]
    assert mutate("deletion", *twins) == {"m_old_1": "town"}
    assert mutate("deletion", *twins, corpus=[Text("9", "Town.")]) == {}


def test_a_new_text_keeps_its_sources_capital_and_closing_mark():
    assert mutate("tense", verdict('"Is it red?"', "is it red", "is it read")) == {"m_1": "Was it red?"}


@pytest.mark.parametrize(
    ("text", "terms", "expected"),
    [
        ("fifteen men sat in the box", "fifteen men in box", "fifteen man sat in the boxes"),
        ("she states that the states agree", "states", "she states that the state agree"),
        ("they will book a book for the child", "book child", "they will book a books for the children"),
        ("the sheep saw the man's zzyqx", "sheep man's zzyqx", "the sheep saw the man's zzyqx"),
    ],
)
def test_plurality_changes_nouns_only(text, terms, expected):
    assert " ".join(other_number(text.split(), terms.split())) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("it has been done", "it had been done"),
        ("does he know where she lives", "did he know where she lived"),
        ("they are going to sell the rides", "they were going to sell the rides"),
        ("it's easy but we don't care", "it was easy but we didn't care"),
        ("i am sure he can't come and see", "i was sure he couldn't come and see"),
        ("the man's dog will have eaten", "the man's dog would have eaten"),
        ("kick the ball and follow through", "kicked the ball and followed through"),
        ("you must go", "you must go"),
    ],
)
def test_tense_changes_finite_verbs_only_the_first_and_last_word_included(text, expected):
    assert " ".join(simple_past(text.split())) == expected


def test_a_homophone_is_used_once_and_never_after_it_was_a_term(tmp_path):
    lines = ["We met Wright there.", "Night fell.", "A dark night.", "The sea is calm.", "Write it.", "A red colour."]
    (tmp_path / "examples.txt").write_text("\n".join(lines))
    rule = Homophones(tmp_path / "examples.txt")
    assert rule([], ["knight", "sea", "color"]) == {"_night": ["night", "fell"]}
    assert rule([], ["knight", "see", "right"]) == {"_write": ["write", "it"]}


def test_the_number_of_insertions():
    assert [insertions(words) for words in (1, 3, 4, 10, 11, 33, 200)] == [1, 1, 2, 3, 4, 10, 10]


def inserted(words, grown):
    """The added words; it raises unless `words` are all still there, in order."""
    added, rest = [], list(words)
    for word in grown:
        rest.pop(0) if rest and word == rest[0] else added.append(word)
    assert not rest
    return added


def test_the_augmenter_inserts_whole_words_from_the_top_hundred_by_seed_and_text_alone(tmp_path):
    source = tiny_bert(tmp_path, transformers.BertForMaskedLM)
    network = transformers.BertForMaskedLM.from_pretrained(source)
    with torch.no_grad():  # every other token is likeliest, and the words are nearly level, the later ones lower
        network.cls.predictions.transform.LayerNorm.weight.zero_()
        network.cls.predictions.decoder.bias.fill_(9.0)[-len(WORDS) :] = -1e-3 * torch.arange(len(WORDS))
    network.save_pretrained(source)
    augmenter, texts = Augmenter(source, seed=0), [[f"{n}x"] * 40 for n in range(8)]
    results = [augmenter(words, [])[""] for words in texts]
    added = [word for words, grown in zip(texts, results, strict=True) for word in inserted(words, grown)]
    assert len(added) == 80
    assert set(added) <= set(WORDS[:100])
    assert set(added) & set(WORDS[80:100])
    assert Augmenter(source, seed=0)(texts[5], [])[""] == results[5] != Augmenter(source, seed=1)(texts[5], [])[""]


@pytest.mark.hub
def test_bert_inserts_three_words_into_seven():
    grown = Augmenter("google-bert/bert-base-uncased", seed=0)(KNIGHT.split(), [])[""]
    assert [word.isalpha() for word in inserted(KNIGHT.split(), grown)] == [True] * 3
