"""Kaldi's model files as this package's modules: the UBM, the i-vector extractor, the network and the back end."""

import re
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from asr_sr_bench.errors import UserError, require
from asr_sr_bench.models.backends.gmm import Gmm
from asr_sr_bench.models.backends.plda import Plda
from asr_sr_bench.models.formats.kaldi_io import KaldiReader
from asr_sr_bench.models.ivector import Extractor
from asr_sr_bench.models.xvector import Tdnn, TdnnLayer

_AFFINE = "AffineComponent"
_FRAME_LAYER = [_AFFINE, "RectifiedLinearComponent", "BatchNormComponent"]
_HEAD = ["StatisticsExtractionComponent", "StatisticsPoolingComponent", _AFFINE]
_NODE = re.compile(r"^component-node name=(\S+) component=(\S+) input=(.+?)\s*$", re.MULTILINE)
_TERM = r"(?:Offset\(([\w.-]+),(-?\d{1,3})\)|Round\(([\w.-]+),1\)|([\w.-]+))"
_WHOLE_UTTERANCE = 10_000


def _shaped(path: Path, name: str, tensor: Tensor, *shape: int) -> Tensor:
    require(
        tensor.shape == shape and tensor.numel(),
        f"{path} is damaged: its {name} has shape {tuple(tensor.shape)}, but the rest of it needs {shape}.",
    )
    return tensor


def _several(path: Path, read: Callable[[], Tensor], count: int) -> Tensor:
    """`count` matrices of one shape, in float32."""
    matrices = [read().float() for _ in range(count)]
    require(len({matrix.shape for matrix in matrices}) == 1, f"{path} is damaged: its components differ in size.")
    return torch.stack(matrices)


def _precisions(file: KaldiReader, components: int, size: int) -> Tensor:
    matrices = _shaped(file.path, "precisions", _several(file.path, file.symmetric, components), components, size, size)
    positive = not torch.linalg.cholesky_ex(matrices.double()).info.any()
    require(positive, f"{file.path} is damaged: one of its covariances is not positive definite.")
    return matrices


def read_ubm(path: Path) -> Gmm:
    file = KaldiReader.open(path).after("<FullGMM>")
    file.after("<GCONSTS>").vector()
    weights, linear = file.after("<WEIGHTS>").vector(), file.after("<MEANS_INVCOVARS>").matrix()
    components, size = linear.shape
    require((weights >= 0).all(), f"{path} is damaged: it has negative weights.")
    _shaped(path, "weights", weights, components)
    precisions = _precisions(file.after("<INV_COVARS>"), components, size)
    file.token("</FullGMM>")
    ubm = Gmm(components, size, full=True)
    means = torch.linalg.solve(precisions.double(), linear)
    ubm.load_state_dict({"log_weights": weights.log(), "means": means, "precisions": precisions})
    return ubm


def read_extractor(path: Path) -> Extractor:
    state = _extractor_state(KaldiReader.open(path).after("<IvectorExtractor>"))
    extractor = Extractor(*state["loadings"].shape)
    extractor.load_state_dict(state, assign=True)
    return extractor


def _extractor_state(file: KaldiReader) -> dict[str, Tensor]:
    require(
        not file.after("<w>").matrix().numel(),
        f"{file.path} lets the i-vector set the Gaussians' weights, which is not supported. "
        "Give an extractor that was trained with --use-weights=false.",
    )
    file.after("<w_vec>").vector()
    loadings = _several(file.path, file.matrix, file.after("<M>").count())
    require(loadings.numel(), f"{file.path} is damaged: its matrices are empty.")
    precisions = _precisions(file.after("<SigmaInv>"), *loadings.shape[:2])
    # Kaldi keeps the means in the first column, and gives the prior that offset there.
    means = file.after("<IvectorOffset>").number() * loadings[:, :, 0]
    file.token("</IvectorExtractor>")
    return {"means": means, "loadings": loadings, "precisions": precisions}


def read_backend(mean_path: Path, lda_path: Path, plda_path: Path, inputs: int) -> Plda:
    """The back end for embeddings of `inputs` dimensions."""
    mean, lda = KaldiReader.open(mean_path).vector(), KaldiReader.open(lda_path).matrix()
    file = KaldiReader.open(plda_path).after("<Plda>")
    centre, transform, psi = file.vector(), file.matrix(), file.vector()
    file.token("</Plda>")
    size = len(centre)
    _shaped(plda_path, "transform", transform, size, size)
    require((_shaped(plda_path, "psi", psi, size) >= 0).all(), f"{plda_path} is damaged: it has negative variances.")
    remedy = "Give the back end that was trained for this model, or scoring=cosine."
    for path, found, fits in (
        (mean_path, len(mean), len(mean) == inputs),
        (lda_path, lda.shape[1], lda.shape[1] - inputs in (0, 1)),
    ):
        require(fits, f"{path} is for embeddings of {found} dimensions, but the model's have {inputs}. {remedy}")
    require(size == len(lda), f"{plda_path} has {size} dimensions, but {lda_path} gives {len(lda)}. {remedy}")
    backend = Plda(inputs, size)
    state = {"mean": mean, "lda": lda[:, :inputs], "bias": lda[:, inputs:].sum(dim=1)}
    backend.load_state_dict(state | {"centre": centre, "transform": transform, "psi": psi})
    return backend


def read_network(path: Path, output: str | None, min_frames: int) -> Tdnn:
    """An nnet3 x-vector network up to the node `output`, or else to the first layer after the pooling."""
    file = KaldiReader.open(path).after("<Nnet3>")
    graph = file.until("<NumComponents> ").decode("latin-1")
    components = {}
    for _ in range(file.count()):
        name, kind = file.after("<ComponentName>").token(), file.token().strip("<>")
        components[name] = kind.removeprefix("NaturalGradient"), file.block(f"</{kind}>")
    file.token("</Nnet3>")

    nodes = {name: (component, reads.replace(" ", "")) for name, component, reads in _NODE.findall(graph)}
    require(all(node[0] in components for node in nodes.values()), f"{path} is damaged: it lacks a component.")
    output = output or next((name for name, (_, reads) in nodes.items() if reads.startswith("Round(")), None)
    require(output in nodes, f"{path} has no node {output or 'after a statistics pooling'}, so it gives no x-vector.")
    backwards = []
    while output in nodes:
        component, reads = nodes.pop(output)
        output, own = _descriptor(path, reads)
        backwards.append((*components[component], own))
    kinds, blocks, offsets = map(list, zip(*reversed(backwards), strict=True))
    spliced = [place for place, own in enumerate(offsets) if own != [0]]
    require(
        output == "input"
        and kinds == _FRAME_LAYER * max(1, len(kinds) // 3 - 1) + _HEAD
        and set(spliced) <= set(range(0, len(kinds) - 3, 3)),
        f"{path} is not a supported network: expected affine, ReLU and BatchNorm layers, statistics pooling and one "
        f"affine layer, but from {output} it has {', '.join(kinds)}.",
    )
    layers: list[TdnnLayer] = []
    for place in range(0, len(kinds) - 3, 3):
        inputs = layers[-1].affine.out_features if layers else None
        layers.append(_frame_layer(blocks[place], blocks[place + 2], offsets[place], inputs))
    return _network(layers, blocks[-3], blocks[-2], blocks[-1], min_frames)


def _descriptor(path: Path, text: str) -> tuple[str, list[int]]:
    """The one node that an input descriptor reads, and the frame offsets at which it does."""
    inner = text[7:-1] if text.startswith("Append(") else text
    terms = re.findall(_TERM, inner) if re.fullmatch(f"{_TERM}(?:,{_TERM})*", inner) else []
    sources = {shifted or rounded or plain for shifted, _, rounded, plain in terms}
    offsets = [int(term[1] or 0) for term in terms]
    if len(sources) != 1 or len(set(offsets)) < len(offsets):
        raise UserError(f"{path} is not a supported network: a layer reads {text}, not offsets of one earlier layer.")
    return sources.pop(), offsets


def _affine(block: KaldiReader, inputs: int | None) -> dict[str, Tensor]:
    weight = block.field("<LinearParams>").matrix()
    bias = block.after("<BiasParams>").vector()
    return {"weight": _shaped(block.path, "layer", weight, len(bias), inputs or weight.shape[1]), "bias": bias}


def _frame_layer(affine: KaldiReader, norm: KaldiReader, offsets: list[int], inputs: int | None) -> TdnnLayer:
    state = _affine(affine, inputs and inputs * len(offsets))
    outputs, columns = state["weight"].shape
    require(columns % len(offsets) == 0, f"{affine.path} is damaged: its first layer does not fit its offsets.")
    layer = TdnnLayer(columns // len(offsets), outputs, offsets)
    layer.affine.load_state_dict(state)
    mean, variance = (
        _shaped(norm.path, "BatchNorm", norm.field(tag).vector(), outputs) for tag in ("<StatsMean>", "<StatsVar>")
    )
    count, scale, epsilon = (norm.field(tag).number() for tag in ("<Count>", "<TargetRms>", "<Epsilon>"))
    require(min(count, scale, epsilon) > 0, f"{norm.path} has a BatchNorm without statistics. Give a trained network.")
    # Kaldi's scale and epsilon go into the variance, so that the weights say everything.
    variance = (variance.clamp_min(0) + epsilon) / scale**2 - layer.norm.eps
    layer.norm.load_state_dict(layer.norm.state_dict() | {"running_mean": mean, "running_var": variance})
    return layer


def _network(
    layers: list[TdnnLayer], extraction: KaldiReader, pooling: KaldiReader, affine: KaldiReader, min_frames: int
) -> Tdnn:
    require(
        extraction.field("<InputPeriod>").count() == extraction.field("<OutputPeriod>").count() == 1
        and pooling.field("<RightContext>").count() >= _WHOLE_UTTERANCE
        and pooling.field("<NumLogCountFeatures>").count() == 0
        and pooling.field("<OutputStddevs>").flag(),
        f"{pooling.path} is not a supported network: it must pool the mean and standard deviation of every frame.",
    )
    state = _affine(affine, 2 * layers[-1].affine.out_features)
    network = Tdnn(layers, len(state["bias"]), min_frames=min_frames)
    network.embedding.load_state_dict(state)
    network.variance_floor = pooling.field("<VarianceFloor>").number()
    return network
