"""Each kind of study is killed, stopped, resumed and shared among ranks in the same way. Real processes."""

import signal
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests import offsets as toy
from tests.asdf import test_run as asdf
from tests.generation import runs as generation
from tests.processes import launch
from tests.studies import test_trials as trials

INEXACT = ("source", "seconds", "spectrogram_distance", "stoi", "naturalness", "clean_naturalness")


def grid(folder):
    corpus = toy.write_corpus(folder / "corpus")
    return toy.arguments(corpus, folder, "defenses=[at,qt]", "attacks=pgd", "batch_size=3", "limit=10")


def generated(folder):
    search = ["attacks=[gatas]", "attack.gatas.population=2", "max_queries=2"]
    return generation.arguments(folder, *search, lines=[*generation.SENTENCES, "Ships sail far!"])


def differential(folder):
    # The second iteration has a single text, which leaves one rank with nothing to do.
    return asdf.Bench(folder).arguments("mutator=deletion", "model.poor.deaf=sings")


@dataclass
class Study:
    arguments: list[str]
    folder: Path

    def run(self, *more, sent="", status=0):
        jobs = self.folder / "jobs"
        jobs.mkdir(exist_ok=True)
        options = [*self.arguments, f"out={self.folder / 'out'}", "save_report=false", "trainer.accelerator=cpu", *more]
        done = launch("tests/studies/watched.py", options, JOBS=str(jobs), SENT=sent)
        assert done.returncode == status, done.stderr

    @property
    def ranks_of_jobs(self):
        return [path.name[0] for path in (self.folder / "jobs").iterdir()]

    @property
    def outcome(self):
        """Its rows, and how many jobs they took in all."""
        tables = [toy.table(self.folder / "out" / name) for name in ("results.csv", "utterances.csv")]
        rows = [{k: v for k, v in row.items() if not k.startswith(INEXACT)} for table in tables for row in table]
        return rows, len(self.ranks_of_jobs)


@pytest.fixture(scope="module", params=[grid, generated, differential])
def whole(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    study = Study(request.param(folder), folder)
    study.run()
    assert len(study.ranks_of_jobs) >= 4
    return study


def test_a_killed_study_resumes_on_two_ranks_with_the_same_rows_and_no_job_done_twice(whole, tmp_path):
    study = Study(whole.arguments, tmp_path)
    study.run(sent="SIGKILL", status=-signal.SIGKILL)
    assert study.ranks_of_jobs == ["0", "0"]
    study.run("trainer.devices=2")
    assert study.outcome == whole.outcome
    assert study.ranks_of_jobs.count("0") > 2 and "1" in study.ranks_of_jobs


@pytest.mark.parametrize("sent", ["SIGINT", "SIGTERM"])
def test_a_request_to_stop_ends_after_the_job_and_the_study_resumes(whole, tmp_path, sent):
    study = Study(whole.arguments, tmp_path)
    study.run(sent=sent, status=130)
    assert len(study.ranks_of_jobs) == 2
    study.run()
    assert study.outcome == whole.outcome


def test_channels_trials_and_a_fitted_waveform_have_the_same_rows_on_two_ranks(tmp_path):
    grid = [f"data.root={trials.write_corpus(tmp_path / 'corpus')}", "task=trials", "limit=4"]
    grid += ["models=halves", f"model.halves.type={trials.__name__}:Halves"]
    grid += ["channels=noise+packet_loss", "channel_draws=2", "modes=adaptive", "batch_size=2", *toy.QUIET]
    grid += ["attacks=universal", "attack.universal.steps=2", "attack.universal.fit_utterances=2"]
    one, two = (Study(grid, tmp_path / name) for name in ("one", "two"))
    for study in (one, two):
        study.folder.mkdir()
    one.run()
    two.run("trainer.devices=2")
    assert two.outcome == one.outcome and "1" in two.ranks_of_jobs
