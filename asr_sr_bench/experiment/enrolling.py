"""Who enrolls, who sets the threshold, and whom each test utterance claims to be."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.roles import Roles, assign_roles
from asr_sr_bench.data.utterance import Claim, Utterance
from asr_sr_bench.errors import require
from asr_sr_bench.experiment.specs import TestSetSpec
from asr_sr_bench.hashing import derive_seed

EVERY_SPEAKER = ["all"]
EnrolledTask = Literal["csi_e", "sv", "osi"]


def deal_roles(
    spec: TestSetSpec, task: EnrolledTask, in_play: list[Utterance], background: Collection[str], checker: Checker
) -> Roles:
    """`background` is the speakers who trained a model."""
    wanted = spec.enrollment
    require(
        task == "csi_e" or wanted.calibration_share or wanted.threshold is not None,
        "With no calibration share, give a threshold: enrollment.threshold=.",
    )
    require(
        task != "csi_e" or wanted.sources != "imposters",
        "csi_e is a closed-set task and has no imposters. Use task=osi or task=sv, or enrollment.sources=enrolled.",
    )
    candidates = [u for u in in_play if u.speaker not in background or u.role not in (None, "background")]
    every = wanted.names == EVERY_SPEAKER
    require(task == "sv" or not every, "enrollment.names=all is for task=sv. Other tasks test all who are enrolled.")
    assign = partial(
        assign_roles,
        task=task,
        background=background,
        seed=spec.data.seed,
        speakers=wanted.speakers,
        names=[] if every else wanted.names,
        utterances_each=wanted.utterances,
        sessions=wanted.sessions,
        calibration_share=wanted.calibration_share,
    )
    # Roles go by lengths, which headers tell. Only the files that enroll or calibrate are decoded here, and the
    # roles are dealt again without any that turn out to be bad.
    while True:
        measured = checker.measure(candidates)
        checker.finish()
        roles = assign(measured)
        calibrate = [] if task == "csi_e" else roles.calibrate
        used = {utterance.id: utterance for utterance in checker.check([*roles.enroll, *calibrate])}
        checker.finish()
        if len(used) == len(roles.enroll) + len(calibrate):
            enroll, calibrate = ([used.get(u.id, u) for u in own] for own in (roles.enroll, roles.calibrate))
            return replace(roles, enroll=enroll, calibrate=calibrate)


def claiming(utterance: Utterance, enrolled: Sequence[str], seed: int) -> Utterance:
    """An enrolled speaker claims to be themselves, and an imposter to be one of them at random."""
    true = utterance.speaker in enrolled
    name = str(utterance.speaker) if true else enrolled[derive_seed(seed, "claim", utterance.id) % len(enrolled)]
    return replace(utterance, id=f"{utterance.id} as {name}", claim=Claim(name, name, true))
