"""What must hold of any ranking, for every task, on random grids."""

import math
import random
from dataclasses import dataclass, replace

import pytest

from asr_sr_bench.results.cell import Cell, Traits
from asr_sr_bench.results.ranking import rank
from asr_sr_bench.results.summary import summarise
from asr_sr_bench.tasks.catalog import TASKS
from asr_sr_bench.tasks.speaker import REJECT

GRIDS = 15
ATTACKS = ("fgsm", "pgd")
LABELS = {
    "csi_ne": ("ann", "bob", "cy"),
    "csi_e": ("ann", "bob"),
    "sv": ("ann", REJECT, REJECT, REJECT, REJECT),
    "trials": ("ann", "bob", REJECT, REJECT, REJECT),
    "osi": ("ann", "bob", REJECT, REJECT, REJECT),
    "spoof": ("bonafide", "(spoof) A07", "(spoof) A07", "(spoof) A08"),
    "asr": ("one two", "one two three four five", "one two three four five six seven eight nine"),
}
every_task = pytest.mark.parametrize("task", [name for name, task in TASKS.items() if task.ranked])


@dataclass(frozen=True)
class Outcome:
    """How many errors a system makes on one utterance: words for a recogniser, else 0 or 1. None is a crash."""

    clean: int
    attacked: tuple[int | None, ...]


def labels_of(task, draw):
    return [*LABELS[task], *draw.choices(LABELS[task], k=draw.randint(3, 15))]


def mistakes(task, label, rate, draw):
    return (draw.randint(1, 2 * len(label.split())) if task == "asr" else 1) * (draw.random() < rate)


def random_system(task, labels, draw, crashes=0.0):
    clean, broken = draw.choice([0, 0.1, 0.3]), draw.random()

    def attacked(label):
        return None if draw.random() < crashes else mistakes(task, label, broken, draw)

    return [Outcome(mistakes(task, label, clean, draw), tuple(attacked(label) for _ in ATTACKS)) for label in labels]


def record(task, name, label, clean, attacked):
    if attacked is None:
        return {"id": name, "error": "crashed"}
    found = {"id": name, "label": label, "clean_correct": float(not clean), "correct": float(not attacked)}
    found["success"] = float(attacked > 0)
    if task == "asr":
        counts = {"words": len(label.split()), "clean_word_errors": clean, "word_errors": attacked}
        return found | counts | {"clean_prediction": label}
    if task in ("sv", "trials", "osi"):
        kind = "far" if label == REJECT else "frr"
        return found | {f"clean_{kind}": float(clean), f"adversarial_{kind}": float(attacked)}
    return found


def places(task, labels, systems):
    """By name. A system that has no place comes behind all."""
    items, results = {f"u{row}": "" for row in range(len(labels))}, []
    traits = Traits(budget="ε = 0.002", direct=True)
    for defense, outcomes in systems.items():
        for turn, attack in enumerate(ATTACKS):
            cell = Cell("net", task, attack, defense, "adaptive", {}, f"{defense} {attack}", items, (), traits)
            rows = zip(items, labels, outcomes, strict=True)
            records = [record(task, name, label, o.clean, o.attacked[turn]) for name, label, o in rows]
            results.append(summarise(cell, records, list(items)))
            results[-1].row["flags"] = ""
    (ranking,) = rank(results)
    return {standing.defense: standing.place or math.inf for standing in ranking.standings}


@every_task
def test_a_system_that_is_nowhere_better_never_ranks_higher(task):
    behind = 0
    for draw in map(random.Random, range(GRIDS)):
        labels = labels_of(task, draw)
        better = random_system(task, labels, draw, crashes=draw.choice([0, 0.1]))

        def worsened(errors, label, draw=draw):
            return None if errors is None else max(errors, mistakes(task, label, 0.2, draw))

        worse = [
            Outcome(worsened(outcome.clean, label), tuple(worsened(errors, label) for errors in outcome.attacked))
            for outcome, label in zip(better, labels, strict=True)
        ]
        found = places(task, labels, {"worse": worse, "better": better, "none": random_system(task, labels, draw)})
        assert found["worse"] >= found["better"]
        behind += found["worse"] > found["better"]
    assert behind > GRIDS / 3


@every_task
def test_a_system_with_one_answer_for_everything_never_ranks_first(task):
    for draw in map(random.Random, range(GRIDS)):
        labels = labels_of(task, draw)
        systems = {"none": [Outcome(0, (len(label.split()),) * len(ATTACKS)) for label in labels]}
        for answer in [""] if task == "asr" else set(labels):
            errors = [len(label.split()) if task == "asr" else int(label != answer) for label in labels]
            systems[f"always {answer}"] = [Outcome(count, (count,) * len(ATTACKS)) for count in errors]
        found = places(task, labels, systems)
        assert [name for name, place in found.items() if place == 1] == ["none"]


@every_task
def test_turning_a_result_into_an_error_never_improves_a_rank(task):
    lost = 0
    for draw in map(random.Random, range(GRIDS)):
        labels = labels_of(task, draw)
        mine = random_system(task, labels, draw)
        rivals = {"none": list(mine), "rival": random_system(task, labels, draw, crashes=0.05)}
        before = places(task, labels, rivals | {"mine": mine})["mine"]
        for row in draw.sample(range(len(labels)), 3):
            attacked = tuple(None if draw.random() < 0.7 else errors for errors in mine[row].attacked)
            mine[row] = replace(mine[row], attacked=attacked)
            after = places(task, labels, rivals | {"mine": mine})["mine"]
            assert after >= before
            lost, before = lost + (after > before), after
    assert lost
