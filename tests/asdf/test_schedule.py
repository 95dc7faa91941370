import numpy as np
import pytest

from asr_sr_bench.asdf.cases import Answer, Text, Transcribed
from asr_sr_bench.asdf.estimators import build_estimator, rank
from asr_sr_bench.asdf.schedule import Schedule, iterate
from asr_sr_bench.errors import UserError
from tests.asdf.parts import Longest, verdict
from tests.asdf.tiny_bert import tiny_bert

CORPUS = [Text(str(number), f"text {number}") for number in range(1, 9)]


def run(schedule, at_once=99, mutate=False, ranking=None):
    """Every text takes 3 s and fails. Returns each iteration's ids, and the texts still waiting."""

    def hear(texts, seconds):
        return {t.text: Transcribed({"a": Answer(t.text, 1.0), "b": Answer("no", 1.0)}, 1.0) for t in texts[:at_once]}

    def transform(failures):
        return [Text(f"m_{v.text.id}", f"new {v.text.text}", "tense") for v in failures if mutate]

    iterations = list(iterate(CORPUS, schedule, hear, transform, ranking))
    return [[v.text.id for v in iteration.verdicts] for iteration in iterations], iterations[-1].waiting


@pytest.mark.parametrize("at_once", [1, 2, 99])
def test_the_budget_is_per_iteration_charged_once_and_loses_no_text(at_once):
    ids, waiting = run(Schedule(iterations=4, time_budget=7), at_once)
    assert ids[0] == ["1", "2", "3"]
    assert ([len(step) for step in ids], waiting) == ([3, 3, 2, 0], 0)
    assert sorted(id for step in ids for id in step) == list("12345678")


def test_the_pool_is_shuffled_by_the_seed():
    second = [run(Schedule(batch_size=4, seed=seed))[0][1] for seed in (0, 0, 1)]
    assert second[0] == second[1] != second[2]


def test_a_batch_size_without_an_estimator_still_transforms_and_only_once():
    ids, waiting = run(Schedule(iterations=3, batch_size=2), mutate=True)
    assert ids[1][:2] == ["m_1", "m_2"]
    assert ids[2][:2] == [f"m_{id}" for id in ids[1][2:]]
    assert ([len(step) for step in ids], waiting) == ([2, 4, 4], 2)


def test_transformed_texts_beyond_the_budget_keep_their_place():
    def hear(texts, seconds):
        return {t.text: Transcribed({"a": Answer(t.text), "b": Answer("no")}, 1.0) for t in texts}

    def transform(failures):
        return [Text(f"m_{v.text.id}_{n}", f"new {n} {v.text.text}", "deletion") for v in failures for n in (1, 2)]

    steps = iterate(CORPUS[:2], Schedule(iterations=3, time_budget=1), hear, transform)
    assert [(step.verdicts[0].text.id, step.waiting) for step in steps] == [("1", 1), ("m_1_1", 2), ("m_1_2", 1)]


def test_ranking_starts_at_the_second_iteration_with_all_texts_so_far():
    seen = []

    def descending(history, batch):
        seen.append(len(history))
        return sorted(batch, key=lambda text: text.id, reverse=True)

    ids, _ = run(Schedule(iterations=3, time_budget=7), ranking=descending)
    assert (ids, seen) == ([["1", "2", "3"], ["8", "7", "6"], ["5", "4"]], [3, 6])


def test_the_estimator_learns_three_labels_and_nothing_from_errors():
    estimator, taught = Longest(), []
    estimator.fit = lambda texts, labels: taught.append((texts, labels))
    history = [verdict("A!", "x", "y"), verdict("b", "b", "y"), verdict("c", "c", "c"), verdict("d", "d", None)]
    batch = [Text("1", "ab"), Text("2", "abc"), Text("3", "cd")]
    assert [text.id for text in rank(estimator, history, batch)] == ["2", "1", "3"]
    assert taught == [(["a", "b", "c"], [0, 1, 2])]
    estimator.predict = lambda texts: np.ones((3, 3)).tolist()
    with pytest.raises(UserError, match="one finite number a text"):
        rank(estimator, history, batch)


def test_tfidf_puts_texts_like_the_failed_ones_first():
    estimator = build_estimator("tfidf", 0)
    estimator.fit(["cat", "dog"], [2, 2])
    assert estimator.predict(["cat"]) == [0.0]
    estimator.fit(["the knight rode", "a knight fell", "the cat sat", "a cat fell", "odd hum"], [1, 1, 2, 2, 0])
    cat, knight, hum = estimator.predict(["one cat", "one knight", "one hum"])
    assert knight > max(cat, hum)


def test_a_hugging_face_classifier_is_trained_further_each_time_and_repeatably(tmp_path):
    source, curves = tiny_bert(tmp_path), []
    for _ in range(2):
        estimator = build_estimator(source, 0)
        curves.append(estimator.predict(["wab"]))
        for _ in range(2):
            estimator.fit(["wab", "wab wac"] * 12, [1] * 24)
            curves[-1] += estimator.predict(["wab"])
    assert curves[0] == curves[1]
    assert curves[0][0] < curves[0][1] < curves[0][2]
