"""The psychoacoustic model, against figures for a sine and against ART's."""

import numpy as np
import pytest
import soundfile
import torch

from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.metrics.masking import Masking


def test_a_sine_masks_its_neighbours():
    tone = torch.sin(2 * torch.pi * 1000 * torch.arange(4096, dtype=torch.float64) / 16000)
    levels = 10 * Masking.of(tone).threshold[1, [128, 256, 512]].log10()
    assert levels.tolist() == pytest.approx([89.40, 63.54, 40.16], abs=0.01)
    assert Masking.of(tone).loss(0.1 * tone) < 1e-9 < 1 < Masking.of(tone).loss(0.6 * tone)
    assert Masking.of(tone[:2047]) is None and Masking.of(0 * tone) is None


@pytest.mark.corpus
def test_the_threshold_is_arts_once_its_choice_of_maskers_goes_by_their_bins(librispeech):
    from art.attacks.evasion.imperceptible_asr.imperceptible_asr import PsychoacousticMasker

    class Mended(PsychoacousticMasker):
        def filter_maskers(self, maskers, masker_idx):
            kept = []
            for place in np.flatnonzero(maskers > self.absolute_threshold_hearing[masker_idx]):
                if kept and self.bark[masker_idx[place]] - self.bark[masker_idx[kept[-1]]] < 0.5:
                    place = max(kept.pop(), place, key=maskers.__getitem__)
                kept.append(place)
            return maskers[kept], masker_idx[kept]

    speech = soundfile.read(read_corpus(librispeech)[0].path)[0][8000:24000]
    expected, _ = Mended().calculate_threshold_and_psd_maximum(speech)
    ours = 10 * Masking.of(torch.from_numpy(speech)).threshold.log10()
    np.testing.assert_allclose(ours.T[3:], expected[3:], atol=0.01)
