import numpy as np
from scipy.signal import welch
from sklearn.neighbors import NearestCentroid

from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.data.synthetic import synthesise_corpus


def test_voices_are_distinct_and_say_different_short_sentences(tmp_path):
    corpus = read_corpus(synthesise_corpus(tmp_path, utterances=4))
    waveforms = [read_audio(item.path).numpy() for item in corpus]
    assert len({item.text for item in corpus}) == 48
    assert all(32_000 <= len(waveform) <= 48_000 and np.abs(waveform).max() < 0.99 for waveform in waveforms)
    spectra = np.log([welch(waveform, nperseg=512)[1] for waveform in waveforms])
    speakers = [item.speaker for item in corpus]
    assert len(set(speakers)) == 12
    assert NearestCentroid().fit(spectra[::2], speakers[::2]).score(spectra[1::2], speakers[1::2]) >= 0.8


def test_every_voice_speaks(tmp_path):
    assert len(read_corpus(synthesise_corpus(tmp_path, speakers=24, utterances=1))) == 24


def test_an_interrupted_corpus_is_finished_without_redoing_any_file(tmp_path):
    root = synthesise_corpus(tmp_path, 2, 2)
    kept, *_, lost = (item.path for item in read_corpus(root))
    content, inode = lost.read_bytes(), kept.stat().st_ino
    lost.unlink()
    (root / "manifest.csv").unlink()
    assert all(item.text for item in read_corpus(synthesise_corpus(tmp_path, 2, 2)))
    assert (lost.read_bytes(), kept.stat().st_ino) == (content, inode)
