"""A folder of Kaldi's i-vector or x-vector files as a model: flat, nested as in the recipes, or SpeakerGuard's copy."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from asr_sr_bench.errors import UserError, require
from asr_sr_bench.features.kaldi import Deltas, Mfcc, VoiceActivity
from asr_sr_bench.models.embedding import EmbeddingModel, Enrollment, Scoring
from asr_sr_bench.models.formats.kaldi_objects import read_backend, read_extractor, read_network, read_ubm
from asr_sr_bench.models.ivector import IVectorPlda
from asr_sr_bench.models.xvector import XVectorPlda

MODEL_FILES = ("final.ie", "final_ie.txt", "final.raw")
_DEPTH = 4

# Each program's own defaults: first the options that are honoured, then those that must keep their value.
_MFCC = {
    "num-ceps": 13,
    "num-mel-bins": 23,
    "low-freq": 20.0,
    "high-freq": 0.0,
    "frame-length": 25.0,
    "frame-shift": 10.0,
    "snip-edges": True,
    "use-energy": True,
    "preemphasis-coefficient": 0.97,
    "cepstral-lifter": 22.0,
    "dither": 1.0,
    "allow-downsample": False,
    "allow-upsample": False,
}
_MFCC_FIXED = {
    "sample-frequency": 16000.0,
    "window-type": "povey",
    "energy-floor": 0.0,
    "raw-energy": True,
    "remove-dc-offset": True,
    "round-to-power-of-two": True,
    "htk-compat": False,
    "subtract-mean": False,
    "vtln-warp": 1.0,
}
_VAD = {
    "vad-energy-threshold": 5.0,
    "vad-energy-mean-scale": 0.5,
    "vad-frames-context": 0,
    "vad-proportion-threshold": 0.6,
}
_DELTAS = {"delta-window": 2, "delta-order": 2}


def find(folder: Path, *names: str) -> Path | None:
    """The file nearest to the top of `folder` that has one of `names`, by their order. A tie is an error."""
    for depth in range(_DEPTH):
        for name in names:
            found = sorted(path for path in folder.glob("*/" * depth + name) if path.is_file())
            require(
                len(found) < 2,
                f"{folder} holds several: {', '.join(map(str, found))}. Give a folder with one model's files; "
                "the model's backend= can name the back end's folder.",
            )
            if found:
                return found[0]
    return None


def _needed(folder: Path, *names: str, remedy: str = "Copy it there.") -> Path:
    if (path := find(folder, *names)) is None:
        raise UserError(f"{folder} holds no {' or '.join(names)}. {remedy}")
    return path


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _options(path: Path, defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> dict[str, Any]:
    """The `--name=value` options of a file over `defaults`, as keyword arguments."""
    options = {**defaults, **fixed}
    for word in re.sub("#.*", "", _text(path)).split():
        name, _, text = word.removeprefix("--").replace("_", "-").partition("=")
        require(name in options, f"{path} has {word}, which is not supported. Known: {', '.join(options)}.")
        try:
            if isinstance(options[name], bool):
                options[name] = {"": True, "true": True, "false": False}[text.lower()]
            else:
                options[name] = type(options[name])(text)
        except (KeyError, ValueError):
            raise UserError(f"{path} has {word}, but that takes a value like {options[name]}.") from None
    for name, value in fixed.items():
        require(options[name] == value, f"{path} sets --{name} to {options[name]}, but only {value} is supported.")
    return {re.sub("^(vad|delta)-", "", name).replace("-", "_"): options[name] for name in defaults}


def configure(model: EmbeddingModel, folder: Path, beside: Path, inputs: int, dither: float) -> None:
    """Put the conf files that `folder` holds in place of the VoxCeleb recipes' front end, and check its size."""
    # A folder in a recipe's exp/ has its conf/ two levels up.
    resolved = folder.resolve()
    places = [folder, *([resolved.parent.parent / "conf"] if resolved.parent.name == "exp" else [])]
    mfcc, vad = (next(filter(None, (find(p, name) for p in places)), None) for name in ("mfcc.conf", "vad.conf"))
    if mfcc:
        options: dict[str, Any] = _options(mfcc, _MFCC, _MFCC_FIXED) | {"dither": dither}
        # Audio is resampled as it is read.
        del options["allow_downsample"], options["allow_upsample"]
        model.stages["original"] = Mfcc(**options)
        model.settings += str(options)
    if vad and not isinstance(model.stages["final"], nn.Identity):
        options = _options(vad, _VAD, {})
        model.stages["final"] = VoiceActivity(**options)
        model.settings += str(options)
    if "delta" in model.stages and (beside / "delta_opts").is_file():
        options = _options(beside / "delta_opts", _DELTAS, {})
        model.stages["delta"] = Deltas(**options)
        model.settings += str(options)
    stages: Any = model.stages
    size = stages["original"].dimensions * (stages["delta"].order + 1 if "delta" in stages else 1)
    require(
        size == inputs,
        f"the model in {folder} takes {inputs} features a frame, but {mfcc or 'the VoxCeleb front end'} gives {size}. "
        "Put the model's own conf/mfcc.conf (and delta_opts, for i-vectors) in the folder.",
    )


def attach_backend(model: EmbeddingModel, folder: Path, inputs: int) -> None:
    """Read the back end under `folder`, unless the model scores by cosine."""
    if model.backend is not None:
        remedy = "Give the model backend=FOLDER, or scoring=cosine."
        plda = _needed(folder, "plda", "plda.txt", remedy=remedy)
        mean = _needed(plda.parent, "mean.vec", remedy=remedy)
        model.backend = read_backend(mean, _needed(plda.parent, "transform.mat", "transform.txt"), plda, inputs)


def open_kaldi(
    source: str | None = None,
    backend: str | None = None,
    scoring: Scoring = "plda",
    enrollment: Enrollment = "speakerguard",
    vad: bool = True,
    dither: float = 0.0,
    top_components: int | None = None,
    min_posterior: float = 0.0,
) -> EmbeddingModel:
    """The model in the folder `source`, with the back end found there or in `backend`. Sizes come from the files."""
    folder = Path(source or "").expanduser()
    require(source and folder.is_dir(), f"a Kaldi model's source must be a folder, but {source} is not one.")
    path = _needed(folder, *MODEL_FILES, remedy="Give the folder of an i-vector or x-vector model.")
    shared: dict[str, Any] = {"scoring": scoring, "enrollment": enrollment, "vad": vad, "dither": dither}
    model: IVectorPlda | XVectorPlda
    if path.name == "final.raw":
        model = XVectorPlda(**shared)
        model.network = read_network(path, _output_node(path.with_name("extract.config")), _min_frames(path.parent))
        first: Any = model.network.layers[0]
        inputs, size = first.affine.in_features // len(first.starts), model.network.embedding.out_features
        offsets = [layer.starts for layer in model.network.layers]
        model.settings = str((offsets, model.network.min_frames, model.network.variance_floor))
    else:
        model = IVectorPlda(top_components=top_components, min_posterior=min_posterior, **shared)
        names = ("final.ubm", "final_ubm.txt")
        ubm = find(path.parent, *names) or _needed(folder, *names)
        model.ubm, model.extractor = read_ubm(ubm), read_extractor(path)
        require(
            model.ubm.means.shape == model.extractor.means.shape,
            f"{ubm} has (components, features) {tuple(model.ubm.means.shape)}, but {path} has "
            f"{tuple(model.extractor.means.shape)}. Give the UBM that the extractor was trained with.",
        )
        inputs, size = model.ubm.means.shape[1], model.extractor.size
    configure(model, folder, path.parent, inputs, dither)
    attach_backend(model, Path(backend).expanduser() if backend else folder, size)
    return model.eval()


def _output_node(config: Path) -> str | None:
    if not config.is_file():
        return None
    match = re.search(r"output-node\s+name=output\s+input=(\S+)", _text(config))
    if match is None:
        raise UserError(f'{config} should read "output-node name=output input=NODE".')
    return match[1]


def _min_frames(folder: Path) -> int:
    path = folder / "min_chunk_size"
    text = _text(path).strip() if path.is_file() else "25"
    require(re.fullmatch("[0-9]{1,4}", text), f"{path} should hold a number of frames below 10000.")
    return int(text)
