"""Speakers, spoofs, a verifier and a countermeasure for which the results are known.

A speaker is a tone, and the verifier compares the strengths of the speakers' tones. Bona fide speech also has a
"breath" at 6 kHz, whose share of the energy is the countermeasure's score.

    crude   the speaker's tone, with a faint breath: the verifier accepts it, and the countermeasure does not
    fine    the speaker's tone with a whole breath: both accept it
    vague   the speaker's tone beside a stronger one, with a whole breath: only the countermeasure accepts it
"""

import numpy as np
import torch

import asr_sr_bench as asb

PITCHES = [300 + 200 * number for number in range(8)]
BREATH, OTHER_TONE = 6000, 2600
KINDS = {"crude": (0.1, 0.0), "fine": (1.2, 0.0), "vague": (2.4, 2.0)}
"""The strengths of the breath and of the other tone."""
THRESHOLD, ALARM = 0.8, -1.5
QUIETLY = {"modes": "adaptive", "save_report": False, "perceptual_clips": 1, "wandb": {"mode": "disabled"}}


def clips(kinds=tuple(KINDS), each=4, silence=0):
    """For each speaker, so many bona fide clips and spoofs of each kind. The bona fide ones start with `silence`."""
    generator, rows = np.random.default_rng(0), []
    for pitch in PITCHES:
        for kind in (None, *kinds):
            breath, other = KINDS.get(kind, (1.0, 0.0))
            for take in range(each):
                seconds = np.arange(generator.integers(3000, 4000)) / 16000
                strengths = {pitch: 1.0, BREATH: breath * generator.uniform(0.9, 1.1), OTHER_TONE: other}
                tones = sum(strength * np.sin(2 * np.pi * hertz * seconds) for hertz, strength in strengths.items())
                audio = tones + generator.normal(0, 0.2, len(seconds))
                audio *= generator.uniform(0.03, 0.1) / audio.std()
                audio = np.pad(audio, (0 if kind else silence, 0))
                names = {"id": f"{pitch}-{kind or 'real'}-{take}", "speaker": str(pitch), "spoof": kind or "bonafide"}
                rows.append({"audio": audio, **names, "voice": "low" if pitch < 1000 else "high"})
    return rows


def strengths(audio, hertz):
    """(clips, tones)."""
    phases = 2 * torch.pi * torch.arange(audio.shape[1])[:, None] * torch.tensor(hertz) / 16000
    return torch.hypot(audio @ phases.sin().to(audio), audio @ phases.cos().to(audio)) / audio.shape[1]


def voiceprint(audio):
    return strengths(audio, [*PITCHES, OTHER_TONE])


def breathiness(audio):
    return (strengths(audio, [BREATH])[:, 0] / audio.std(dim=1)).log()


def verify(out, data, guarded=False, model=voiceprint, **more):
    defenses = {"none": "none", "breath": asb.Detector(breathiness, threshold=ALARM)} if guarded else "none"
    options = {"task": "trials", "attacks": "none", "defenses": defenses, "enrollment": {"threshold": THRESHOLD}}
    return asb.evaluate(asb.Embedder(model), data, out=out, **QUIETLY | options | more)


def detect(out, data, score=breathiness, threshold=ALARM, **more):
    detector = asb.Detector(score, threshold=threshold)
    return asb.evaluate(detector, data, out=out, **QUIETLY | {"attacks": "none"} | more)
