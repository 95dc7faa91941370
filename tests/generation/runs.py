"""The command line of a small run with texts=, and the rows that it leaves."""

import csv

from tests.generation.parts import SENTENCES, TYPE


def arguments(folder, *more, lines=SENTENCES):
    folder.mkdir(exist_ok=True)
    (folder / "texts.txt").write_text("\n".join(lines))
    return [
        *(f"texts={folder / 'texts.txt'}", f"out={folder / 'out'}", "wandb.mode=disabled", "trainer.accelerator=cpu"),
        *("tts=fader", f"voice.fader.type={TYPE}:Fader", "models=[ear]", f"model.ear.type={TYPE}:Ear"),
        *("generation.second_opinion=null", "generation.embedding_model=null", "generation.naturalness=dnsmos"),
        *("attacks=[gatas_fast]", "attack.gatas_fast.goal=one_word", "trainer.enable_progress_bar=false", *more),
    ]


def rows(folder, name="utterances.csv", without=()):
    with (folder / "out" / name).open(encoding="utf-8") as file:
        return [{key: value for key, value in row.items() if key not in without} for row in csv.DictReader(file)]
