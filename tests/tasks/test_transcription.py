from pathlib import Path

import pytest
import soundfile
import torch

from asr_sr_bench.attacks.cw_asr import CWASR
from asr_sr_bench.attacks.pgd import PGD
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.decision import Decision
from asr_sr_bench.errors import UserError
from asr_sr_bench.models.base import Access, Recogniser
from asr_sr_bench.models.ctc import CTC
from asr_sr_bench.models.whisper import Whisper
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Aim, Loss
from asr_sr_bench.tasks.hallucination import HallucinationTask
from asr_sr_bench.tasks.transcription import TranscriptionTask
from tests.tiny_recognisers import tiny_ctc, tiny_whisper
from tests.toys import noise


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    return Whisper(tiny_whisper(tmp_path_factory.mktemp("whisper"), seconds=2))


def aimed(model, audio, reference, predictions=None, **aim):
    task = TranscriptionTask(model)
    with torch.no_grad():
        clean = System(model)(audio)
    utterances = [Utterance(name, Path(name), text=reference) for name in audio.ids]
    return task.goal(utterances, clean, predictions or model.decode(clean), Aim(**aim)), clean


@pytest.mark.parametrize("text", [None, "", " ... "])
def test_an_utterance_without_words_is_refused_by_name(whisper, text):
    with pytest.raises(UserError, match=r"a\.wav has no"):
        TranscriptionTask(whisper).label(Utterance("a", Path("a.wav"), text=text))


def test_a_search_for_hallucinations_stops_at_an_added_word_and_not_at_misheard_ones(whisper):
    audio = noise(16000)
    name, said = audio.ids[0], "turn left at the old mill"
    goal = HallucinationTask(whisper).goal([Utterance(name, Path(name), text=said)], audio, [said], Aim())
    assert goal.succeeded(name, said + " please")
    assert not goal.succeeded(name, "burn lift it a cold hill")


def test_both_sides_are_normalised_and_wer_is_uncapped(whisper):
    task = TranscriptionTask(whisper)
    assert task.correct("Go, 4!", "GO FOUR") and not task.correct("go", "")
    assert task.measured("GO ON", Decision("Go in."), Decision("go go go on on")) == {
        "clean_correct": 0,
        "correct": 0,
        "words": 2,
        "characters": 5,
        "clean_word_errors": 1,
        "word_errors": 3,
        "clean_character_errors": 1,
        "character_errors": 9,
        "clean_wer": 0.5,
        "adversarial_wer": 1.5,
        "clean_wer_capped": 0.5,
        "adversarial_wer_capped": 1.0,
        "leaderboard_words": 2,
        "clean_leaderboard_errors": 1,
        "leaderboard_errors": 3,
        **{"clean_substitutions": 1, "clean_deletions": 0, "clean_insertions": 0},
        **{"substitutions": 0, "deletions": 0, "insertions": 3},
        **{"numbers": 0, "clean_missed_numbers": 0, "missed_numbers": 0, "clean_false_numbers": 0, "false_numbers": 0},
    }


@pytest.mark.parametrize(
    ("clean", "heard", "success"),
    [
        ("w x y z", "w x y k", False),
        ("w x y z", "w x k k", True),
        ("w x y z", "", True),
        ("w x k k", "k k y z", False),
        ("w x k k", "w k k k", True),
    ],
)
def test_success_needs_new_errors_and_the_threshold(whisper, clean, heard, success):
    goal, _ = aimed(whisper, noise(4000), "W X Y Z", [clean])
    assert goal.succeeded("0", heard) == success


def test_the_untargeted_loss_is_on_the_models_own_transcript_or_else_the_reference(whisper):
    goal, clean = aimed(whisper, noise(4000, 6000), "GO ON", ["go, IN", ""])
    rows = clean.select([1, 0, 1])
    assert torch.equal(goal.loss(rows, Loss()), -whisper.loss(rows, ["Go on.", "go, IN", "Go on."]))
    with pytest.raises(UserError, match="no margin"):
        goal.loss(rows, Loss("margin"))


def test_a_target_is_met_after_normalising(whisper):
    audio = noise(4000, 20000)
    target = whisper.transcribe(audio)[0].upper() + "!"
    goal, clean = aimed(whisper, audio, "go", targeted=True, target=target)
    assert goal.met(clean).tolist() == [True, False]
    assert goal.target("1") == target


@pytest.mark.parametrize("target", ["random", "", "?", "um"])
def test_a_targeted_attack_needs_a_text(whisper, target):
    with pytest.raises(UserError, match="target=TEXT"):
        aimed(whisper, noise(4000), "go", targeted=True, target=target)


class Level(Recogniser):
    """As the manual has users write one. It hears "up" or "down", by the sign of the sum."""

    access = Access.GRADIENTS

    def decode(self, batch):
        return ["up" if row.sum() > 0 else "down" for row in batch.rows()]

    def loss(self, batch, texts):
        return torch.stack(
            [-row.sum() if text == "up" else row.sum() for row, text in zip(batch.rows(), texts, strict=True)]
        )


@pytest.mark.parametrize(
    ("attack", "aim"), [(PGD(epsilon=0.002), {}), (CWASR(steps=5), {"targeted": True, "target": "down"})]
)
def test_a_users_recogniser_whose_loss_takes_a_batch_and_texts_is_attacked(attack, aim):
    model, audio = Level(), Batch.of([torch.full((4000,), 0.001)])
    goal, _ = aimed(model, audio, "up", **aim)
    crafted = attack(System(model), goal, audio)
    assert (model.transcribe(audio), model.transcribe(crafted.audio)) == (["up"], ["down"])


def test_a_mark_for_no_speech_counts_as_silence(whisper):
    goal, _ = aimed(whisper, noise(4000), "go", silence=True)
    assert goal.succeeded("0", "[BLANK_AUDIO]") and not goal.succeeded("0", "Hmm.")


def check_that_pgd_descends(model, audio, reference, **aim):
    goal, clean = aimed(model, audio, reference, **aim)
    crafted = PGD(snr_db=35, steps=1, random_start=False, keep="last")(System(model), goal, audio)
    with torch.no_grad():
        assert (goal.loss(System(model)(crafted.audio), Loss()) < goal.loss(clean, Loss())).all()


@pytest.mark.parametrize("targeted", [False, True])
def test_pgd_lowers_the_goals_loss_on_both_architectures(whisper, tmp_path, targeted):
    for model in (whisper, CTC(tiny_ctc(tmp_path))):
        check_that_pgd_descends(model, noise(8000, 12000), "go", targeted=targeted, target="stop")


@pytest.mark.hub
@pytest.mark.corpus
@pytest.mark.parametrize(("kind", "targeted"), [(Whisper, False), (CTC, True)])
def test_pgd_lowers_the_goals_loss_on_real_recognisers(librispeech, kind, targeted):
    clip = torch.from_numpy(soundfile.read(next(librispeech.rglob("84-121123-0000.flac")), dtype="float32")[0])
    check_that_pgd_descends(kind(), Batch.of([clip]), "GO DO YOU HEAR", targeted=targeted, target="open the door")
