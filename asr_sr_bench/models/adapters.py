"""A user's own module or function as a model."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from asr_sr_bench.audio.io import at_rate
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import NoAnswer, UserError, require
from asr_sr_bench.models.base import Model, Recogniser, SpeakerModel
from asr_sr_bench.models.padding import unpadded
from asr_sr_bench.plugins.live_objects import reached_modules

_RATES = (1000, 384_000)


class WrongOutput(NoAnswer, UserError):
    """It stops a run that has not started. Later it is an error of that clip alone."""


@dataclass(frozen=True)
class _Form:
    """How audio is handed over."""

    array: bool
    dtype: torch.dtype

    def __str__(self) -> str:
        return f"a {str(self.dtype).removeprefix('torch.')} {'array' if self.array else 'tensor'}"


_TENSORS = (_Form(False, torch.float32), _Form(False, torch.float64))
_ARRAYS = (_Form(True, torch.float32), _Form(True, torch.float64))


class Adapter(Model):
    """Calls `f` on audio without padding, in the first form that it takes, and checks what comes back.

    Its weights follow the run's device. If `f` fails there, as one does that names a device itself, they go back to
    where the user had put them.
    """

    takes_any_device = True
    _forms: ClassVar[tuple[_Form, ...]] = (*_TENSORS, *_ARRAYS)
    _unkeyed = ("_form", "_width", "reached", "_home", "_stays_home")

    def __init__(self, f: Callable[..., Any], sample_rate: int = SAMPLE_RATE, version: str = "") -> None:
        super().__init__()
        self.version = version
        require(
            callable(f) and not isinstance(f, type),
            f"{type(self).__name__} wraps a function or an instance of a module, but was given {_name(f)}.",
        )
        require(
            isinstance(sample_rate, Real) and _RATES[0] <= sample_rate <= _RATES[1] and sample_rate % 1 == 0,
            f"sample_rate is {sample_rate!r}, but must be a whole number of hertz from {_RATES[0]} to {_RATES[1]}.",
        )
        self.f, self.sample_rate = f, int(sample_rate)
        self._form: _Form | None = None
        self.find_modules()

    def find_modules(self) -> None:
        """Take the modules that `f` uses as layers. Call it again if their names have been bound to others since."""
        self.reached = nn.ModuleList(module for module in reached_modules(self.f) if module not in (self.f, self))
        self._home, self._stays_home = self._device, False

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.find_modules()  # a copy of a function still uses the modules of the original

    def train(self, mode: bool = True) -> Self:
        for layer in self.modules():
            layer.training = mode  # an exported module refuses `train` and `eval`
        return self

    @abstractmethod
    def _checked(self, output: object, audio: Tensor) -> Any:
        """`output` in the type that the model gives. Raises `WrongOutput`."""

    def _answer(self, audio: Tensor) -> Any:
        audio = at_rate(audio, self.sample_rate)
        if self._form is None:
            self._form = self._find_form(audio)
        return self._checked(self._call_where_it_works(audio, self._form), audio)

    @property
    def _device(self) -> torch.device:
        weights = next(chain(self.parameters(), self.buffers()), None)
        return torch.device("cpu") if weights is None else weights.device

    def _call_where_it_works(self, audio: Tensor, form: _Form) -> object:
        device = self._device
        if device == self._home:
            return self._call(audio, form)
        if not self._stays_home:
            try:
                return self._call(audio, form)
            except torch.OutOfMemoryError:
                raise
            except (RuntimeError, TypeError):  # PyTorch's errors for mixed devices, and for NumPy on a GPU
                pass
        try:
            output = self.to(self._home)._call(audio, form)
        except Exception:  # so the device was not the cause
            self.to(device)
            raise
        self._stays_home = True
        return output

    def _call(self, audio: Tensor, form: _Form) -> object:
        """`f` gets a copy, which it may change, on the device of its weights."""
        copy = audio.to("cpu" if form.array else self._device).to(form.dtype, copy=True)
        return self.f(copy.detach().numpy() if form.array else copy)

    def _find_form(self, audio: Tensor) -> _Form:
        failures: dict[_Form, Exception] = {}
        for form in self._forms:
            try:
                output = self._call(audio, form)
                self._checked(output, audio)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:
                failures[form] = error
                continue
            if isinstance(output, np.ndarray):
                # NumPy code often runs on a tensor too, where `std` or `transpose` means something else.
                with suppress(Exception):
                    self._checked(self._call(audio, replace(form, array=True)), audio)
                    return replace(form, array=True)
            return form
        raise self._refusal(failures, audio) from failures[self._forms[0]]

    def _refusal(self, failures: dict[_Form, Exception], audio: Tensor) -> UserError:
        for error in failures.values():
            if isinstance(error, WrongOutput):
                return WrongOutput(*error.args)
        forms: dict[str, _Form] = {}
        for form, error in failures.items():
            forms.setdefault(f"{type(error).__name__}: {error}", form)
        raised = "".join(f"\n  given {form}, {error}" for error, form in forms.items())
        return UserError(f"{self._title} fails on audio of shape {tuple(audio.shape)}:{raised}")

    def _wrong(self, output: object, audio: Tensor, expected: str) -> WrongOutput:
        found = "None" if output is None else f"a value of type {type(output).__name__}"
        if isinstance(output, Tensor | np.ndarray):
            found = f"{output.dtype} of shape {tuple(output.shape)}"
        return WrongOutput(
            f"{self._title} returned {found} for audio of shape {tuple(audio.shape)}, but must return {expected}. "
            "Wrap it in a function that does."
        )

    @property
    def _title(self) -> str:
        return f"{type(self).__name__}({_name(self.f)})"


class Embedder(Adapter, SpeakerModel):
    """A speaker model from any `f` that maps (clips, samples) to (clips, dimensions). Scoring is by cosine.

    Args:
        f: a module or a function. It gets a tensor, or a NumPy array if it works on those. Clips are never padded.
            Attacks use its gradients if they flow, and its scores otherwise.
        sample_rate: the rate that `f` expects. Audio is resampled to it, and gradients pass through that.
        version: your label for the model. If `f` passes no gradient, finished results are reused only under it.

    >>> encoder = asb.Embedder(lambda audio: audio.unfold(1, 1000, 1000).mean(2))
    >>> run = asb.evaluate(encoder, clips, enrollment={"utterances": 2}, attacks="none", modes="adaptive")
    >>> run.cells[["task", "clean_accuracy"]].values.tolist()
    [['csi_e', 1.0]]
    """

    _width: int | None = None

    def embed(self, features: Batch) -> Tensor:
        # Batch-mates change a CPU's rounding, which attacks amplify. So there only variants of one clip go together.
        return torch.stack(unpadded(self._answer, features, by_utterance=features.values.is_cpu))

    def _checked(self, output: object, audio: Tensor) -> Tensor:
        is_float_array = isinstance(output, np.ndarray) and output.dtype.kind == "f"
        rows = torch.from_numpy(np.array(output, order="C")) if is_float_array else output
        if not isinstance(rows, Tensor) or not rows.is_floating_point():
            raise self._wrong(output, audio, self._expected(len(audio)))
        rows = rows.squeeze(1) if rows.dim() == 3 else rows
        if rows.dim() != 2 or rows.shape != (len(audio), self._width or max(1, rows.shape[1])):
            raise self._wrong(output, audio, self._expected(len(audio)))
        self._width = rows.shape[1]
        return rows.to(audio.device, torch.float32, copy=True)

    def _expected(self, clips: int) -> str:
        return f"floats of shape ({clips}, {self._width or 'dimensions'}), as many for each clip whatever its length"


class Classifier(Embedder):
    """A speaker model from any `f` that maps (clips, samples) to logits. It is called as by `Embedder`.

    Args:
        speakers: their names in the corpus, in the order of the logits.

    >>> always_up = asb.Classifier(lambda audio: torch.tensor([[0.0, 1.0]]).expand(len(audio), 2), ["down", "up"])
    >>> asb.evaluate(always_up, clips, attacks="none", modes="adaptive").cells["clean_accuracy"].tolist()
    [0.5]
    """

    def __init__(
        self, f: Callable[..., Any], speakers: Sequence[str], sample_rate: int = SAMPLE_RATE, version: str = ""
    ) -> None:
        super().__init__(f, sample_rate, version)
        require(
            not isinstance(speakers, str | set | frozenset | dict) and len(speakers) > 1,
            f"speakers is {speakers!r}, but must be a list of two or more names, in the order of the logits.",
        )
        self.speakers = tuple(map(str, speakers))
        repeated = [name for name, count in Counter(self.speakers).items() if count > 1]
        require(not repeated, f"speakers names {', '.join(repeated)} more than once. Give one name for each logit.")
        self.classifier, self._width = nn.Identity(), len(self.speakers)

    def _expected(self, clips: int) -> str:
        return f"floats of shape ({clips}, {self._width}), one logit for each of its {self._width} speakers"


class Transcriber(Adapter, Recogniser):
    """A speech recogniser from any `f` that maps one clip to text. Attacks see only that text.

    Args:
        f: it gets a (samples,) float32 NumPy array in [-1, 1), or a tensor if it refuses that.
        sample_rate: the rate that `f` expects.
        version: your label for the model. Finished results are reused only under the same one.

    >>> recogniser = asb.Transcriber(lambda clip: "up" if clip.mean() > 0 else "down")
    >>> spoken = [clip | {"text": clip["speaker"]} for clip in clips]
    >>> asb.evaluate(recogniser, spoken, attacks="none", modes="adaptive").cells["clean_wer"].tolist()
    [0.0]
    """

    _forms = (*_ARRAYS, *_TENSORS)

    def decode(self, encoded: Batch) -> list[str]:
        return [self._answer(row.detach()) for row in encoded.rows()]

    def _checked(self, output: object, audio: Tensor) -> str:
        if not isinstance(output, str):
            raise self._wrong(output, audio, 'a str, which is "" if it hears nothing')
        return str(output)


def _name(f: object) -> str:
    return f"the class {f.__name__}" if isinstance(f, type) else getattr(f, "__name__", type(f).__name__)
