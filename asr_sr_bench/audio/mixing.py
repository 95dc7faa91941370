"""What averaging a file's channels does to its speech."""

import numpy as np

from asr_sr_bench.audio.decoding import Frames

_ENVELOPE_RATE = 20


class Levels:
    """The levels of a file's channels and of their average, gathered block by block.

    >>> from asr_sr_bench.audio.excerpt import WHOLE
    >>> levels = Levels()
    >>> levels.add(Frames(np.array([[0.5, -0.6]] * 100), 8000, False, WHOLE))
    >>> levels.cancel, levels.loudest
    (True, 1)
    """

    def __init__(self) -> None:
        self._energies = np.zeros(1)
        self._energy_of_average = 0.0
        self._envelopes: list[np.ndarray] = []
        self._left_over: list[np.ndarray] = []

    def add(self, block: Frames) -> None:
        power = np.square(block.values)
        self._energies = self._energies + power.sum(axis=0, dtype=float)
        self._energy_of_average += float(np.square(block.values.mean(axis=1)).sum(dtype=float))
        power, hop = np.concatenate([*self._left_over, power]), block.rate // _ENVELOPE_RATE
        whole = len(power) // hop * hop
        self._envelopes.append(np.sqrt(power[:whole].reshape(-1, hop, power.shape[1]).mean(axis=1)))
        self._left_over = [power[whole:]]

    @property
    def cancel(self) -> bool:
        """Whether their average has under a quarter of the power that unrelated channels would leave."""
        unrelated = self._energies.mean() / len(self._energies)
        return bool(self._energy_of_average < 0.25 * unrelated)

    @property
    def loudest(self) -> int:
        return int(self._energies.argmax())

    @property
    def harm(self) -> str:
        """Why their average is worse speech than one of them, if it is."""
        if sum(map(len, self._envelopes)) < _ENVELOPE_RATE:
            return ""
        second, first = self._energies.argsort()[-2:]
        if self._energies[second] <= 0.01 * self._energies[first]:
            return ""
        envelopes = np.concatenate(self._envelopes)[:, [first, second]]
        varying = (envelopes.std(axis=0) > 0.1 * envelopes.mean(axis=0)).any() and envelopes.std(axis=0).all()
        return "its channels hold different sounds" if varying and np.corrcoef(envelopes.T)[0, 1] < 0.5 else ""
