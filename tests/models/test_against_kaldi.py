"""Tiny models made by Kaldi's own programs, and what those compute with them, against ours from the waveform."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import torch

from asr_sr_bench.audio.io import read_audio, write_wav
from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import UserError
from asr_sr_bench.models.backends.plda import Plda
from asr_sr_bench.models.foreign import open_foreign

pytestmark = [pytest.mark.kaldi, pytest.mark.corpus]

SPEAKERS, EACH = 10, 4
FEATURE_TOLERANCE = 3e-3
"""Cepstra reach 110, and float32 rounding alone moves the worst of them by 2e-3, on either side."""
MFCC = "--sample-frequency=16000 # a comment\n--high-freq=7600\n--num-mel-bins=30\n--snip-edges=false\n"
VAD = "--vad-energy-threshold=5.5\n--vad-energy-mean-scale=0.5\n"

FRONT = """
compute-mfcc-feats --config=conf/mfcc.conf --dither=0 scp:../wav.scp ark,t:original.ark
compute-vad --config=conf/vad.conf ark:original.ark ark:vad.ark
add-deltas {deltas} ark:original.ark ark,t:delta.ark
apply-cmvn-sliding --norm-vars=false --center=true --cmn-window=300 ark:delta.ark ark,t:cmvn.ark
select-voiced-frames ark:cmvn.ark ark:vad.ark ark,t:final.ark
"""
# conda-forge's Kaldi has no programs that train or score a full-covariance UBM, so a diagonal one is stored as full.
IVECTOR = """
E=exp/extractor
gmm-global-init-from-feats --num-gauss=6 --num-iters=4 --num-threads=1 ark:final.ark final.dubm
gmm-global-to-fgmm final.dubm $E/final.ubm
gmm-global-get-post --n=6 --min-post=0 final.dubm ark:final.ark ark:post.ark
ivector-extractor-init --ivector-dim=12 --use-weights=false $E/final.ubm 0.ie
ivector-extractor-acc-stats --num-threads=1 0.ie ark:final.ark ark:post.ark acc
ivector-extractor-est 0.ie acc $E/final.ie
ivector-extract $E/final.ie ark:final.ark ark:post.ark ark,t:embeddings.ark
gmm-global-get-post --n=2 --min-post=0.025 final.dubm ark:final.ark ark:- |
    ivector-extract $E/final.ie ark:final.ark ark:- ark,t:pruned.ark
gmm-global-to-fgmm --binary=false final.dubm ../ivector-text/final_ubm.txt
ivector-extractor-copy --binary=false $E/final.ie ../ivector-text/final_ie.txt
"""
ROTATED = """
transform-feats rotation ark:final.ark ark:rotated.ark
gmm-global-init-from-feats --binary=false --num-gauss=6 --num-iters=4 --num-threads=1 ark:rotated.ark rotated.dubm
gmm-global-get-post --n=6 --min-post=0 rotated.dubm ark:rotated.ark ark:- |
    ivector-extract final_ie.txt ark:final.ark ark:- ark,t:embeddings.ark
"""
XVECTOR = """
E=exp/extractor
nnet3-init --srand=1 network.config 0.raw
nnet3-xvector-get-egs --num-pdfs=10 ranges ark:final.ark ark:egs.ark
nnet3-train --use-gpu=no 0.raw 'ark:nnet3-merge-egs --minibatch-size=10 ark:egs.ark ark:-|' $E/final.raw
nnet3-copy --nnet-config=$E/extract.config $E/final.raw - |
    nnet3-xvector-compute --use-gpu=no --min-chunk-size=25 --chunk-size=10000 - ark:final.ark ark,t:embeddings.ark
nnet3-copy --binary=false $E/final.raw ../xvector-text/final.raw
"""
BACKEND = """
B=exp/extractor/train
ivector-mean ark:embeddings.ark $B/mean.vec
ivector-subtract-global-mean ark:embeddings.ark ark:centred.ark
ivector-compute-lda --total-covariance-factor=0.0 --dim=6 ark:centred.ark ark:../utt2spk $B/transform.mat
reduce() {{
    ivector-subtract-global-mean $B/mean.vec ark:$1 ark:- | transform-vec $B/transform.mat ark:- ark:- |
        ivector-normalize-length ark:- ark,t:$2
}}
reduce embeddings.ark tests.ark
ivector-compute-plda ark:../spk2utt ark:tests.ark $B/plda
ivector-mean ark:../spk2utt ark:embeddings.ark ark:means.ark ark:counts.ark
reduce means.ark enrolled.ark
ivector-plda-scoring --num-utts=ark:counts.ark $B/plda ark:enrolled.ark ark:tests.ark ../trials scores
ivector-plda-scoring $B/plda ark:tests.ark ark:tests.ark ../pairs pair-scores
cp $B/mean.vec ../{kind}-text
copy-matrix --binary=false $B/transform.mat ../{kind}-text/transform.txt
ivector-copy-plda --binary=false $B/plda ../{kind}-text/plda.txt
"""


def network_config():
    lines, last = ["input-node name=input dim=30"], "input"

    def add(name, kind, reads="{}"):
        nonlocal last
        lines.append(f"component name={name} type={kind}")
        lines.append(f"component-node name={name} component={name} input={reads.replace('{}', last)}")
        last = name

    def layer(name, inputs, reads):
        add(f"{name}.affine", f"NaturalGradientAffineComponent input-dim={inputs} output-dim=16", reads)
        add(f"{name}.relu", "RectifiedLinearComponent dim=16")
        add(f"{name}.batchnorm", f"BatchNormComponent dim=16 target-rms={0.5 if name == 'tdnn2' else 1}")

    for number, offsets in enumerate([(-2, -1, 0, 1, 2), (-2, 0, 2), (-3, 0, 3), (0,), (0,)], start=1):
        terms = ", ".join(f"Offset({{}}, {offset})" if offset else "{}" for offset in offsets)
        layer(f"tdnn{number}", len(offsets) * (30 if number == 1 else 16), f"Append({terms})" if number < 4 else terms)
    add("stats-extraction-0-10000", "StatisticsExtractionComponent input-dim=16 include-variance=true")
    pooling = "input-dim=33 left-context=0 right-context=10000 num-log-count-features=0 output-stddevs=true"
    add("stats-pooling-0-10000", f"StatisticsPoolingComponent {pooling}")
    layer("tdnn6", 32, "Round({}, 1)")
    add("output.affine", f"NaturalGradientAffineComponent input-dim=16 output-dim={SPEAKERS}")
    add("output.log-softmax", f"LogSoftmaxComponent dim={SPEAKERS}")
    return "\n".join([*lines, f"output-node name=output input={last} objective=linear", ""])


def kaldi(folder, script):
    path = os.path.abspath(os.environ["ASR_SR_BENCH_KALDI"]) + os.pathsep + os.environ["PATH"]  # noqa: PTH100
    environment = {**os.environ, "PATH": path, "OMP_NUM_THREADS": "1"}
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=folder, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-600:]


def archive(path):
    bodies = re.findall(r"\[(.*?)\]", path.read_text(), re.DOTALL)
    return [torch.from_numpy(np.loadtxt(body.strip().splitlines(), dtype=np.float32)) for body in bodies]


def scores(path, rows):
    return torch.from_numpy(np.loadtxt(path, usecols=2, dtype=np.float32)).view(rows, -1)


def assert_agree(name, ours, theirs, tolerance=1e-3):
    """Within `tolerance`, as a share of Kaldi's value where that is above 1. Run with -s to see the errors."""
    assert [row.shape for row in ours] == [row.shape for row in theirs]
    error = max(float(((a - b).abs() / b.abs().clamp_min(1)).max()) for a, b in zip(ours, theirs, strict=True))
    print(f"{name}: {error:.1e}")
    assert error < tolerance


@pytest.fixture(scope="module")
def audio(librispeech):
    speakers = sorted(path for path in (librispeech / "dev-clean").iterdir() if path.is_dir())[:SPEAKERS]
    files = [file for who in speakers for file in sorted(f for f in who.glob("*/*") if f.suffix != ".txt")[:EACH]]
    clips = [quantize(read_audio(file))[: 72_000 if row < 3 else 24_000 + 37 * row] for row, file in enumerate(files)]
    clips[-1] = clips[-1][12_000:14_400]  # shorter than the network's context
    return Batch.of(clips, [f"s{row // EACH}-{row % EACH}" for row in range(len(clips))])


@pytest.fixture(scope="module")
def root(audio, tmp_path_factory):
    root = tmp_path_factory.mktemp("kaldi")
    speakers = [f"s{number}" for number in range(SPEAKERS)]
    for name, clip in zip(audio.ids, audio.rows(), strict=True):
        write_wav(root / f"{name}.wav", clip)
    files = {
        "wav.scp": [f"{name} ../{name}.wav" for name in audio.ids],
        "utt2spk": [f"{name} {name[:2]}" for name in audio.ids],
        "spk2utt": [" ".join([who, *(name for name in audio.ids if name[:2] == who)]) for who in speakers],
        "trials": [f"{who} {name}" for name in audio.ids for who in speakers],
        "pairs": [f"{enrolled} {name}" for name in audio.ids for enrolled in audio.ids[:3]],
        "ivector/conf/mfcc.conf": [MFCC, "--num-ceps=24"],
        "ivector/conf/vad.conf": [VAD],
        "ivector/exp/extractor/delta_opts": ["--delta-window=3 --delta-order=2"],
        "xvector/conf/mfcc.conf": [MFCC, "--num-ceps=30"],
        "xvector/conf/vad.conf": [VAD, "--vad-proportion-threshold=0.12", "--vad-frames-context=2"],
        "xvector/exp/extractor/extract.config": ["output-node name=output input=tdnn6.affine"],
        "xvector/network.config": [network_config()],
        "xvector/ranges": [f"{name} 0 0 0 30 {name[1]}" for name in audio.ids[:-1]],
    }
    for name, lines in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("\n".join(lines) + "\n")
    for kind, deltas, script in [("ivector", "--delta-window=3", IVECTOR), ("xvector", "--delta-order=0", XVECTOR)]:
        (root / kind / "exp/extractor/train").mkdir()
        (root / f"{kind}-text").mkdir()
        kaldi(root / kind, FRONT.format(deltas=deltas) + script + BACKEND.format(kind=kind))
    return root


@pytest.mark.parametrize("kind", ["ivector", "xvector"])
def test_every_feature_stage_agrees(root, audio, kind):
    batch = audio
    for name, stage in open_foreign(str(root / kind)).stages.items():
        batch = stage(batch)
        assert_agree(f"{kind} {name}", batch.rows(), archive(root / kind / f"{name}.ark"), FEATURE_TOLERANCE)


@pytest.mark.parametrize("folder", ["{}", "{}/exp/extractor", "{}-text"])
@pytest.mark.parametrize("kind", ["ivector", "xvector"])
@torch.no_grad()
def test_embeddings_and_plda_scores_agree(root, audio, kind, folder):
    folder = folder.format(kind)
    model = open_foreign(str(root / folder), enrollment="kaldi")
    embeddings = model.embed(model.features(audio))
    assert_agree(f"{folder} embeddings", embeddings, archive(root / kind / "embeddings.ark"))
    templates = torch.stack([model.enroll(own) for own in embeddings.split(EACH)])
    assert_agree(f"{folder} scores", model.compare(embeddings, templates), scores(root / kind / "scores", len(audio)))

    # With one utterance, SpeakerGuard's enrollment is Kaldi's.
    model = open_foreign(str(root / folder))
    ours = model.compare(embeddings, torch.stack([model.enroll(own[None]) for own in embeddings[:3]]))
    assert_agree(f"{folder} pair scores", ours, scores(root / kind / "pair-scores", len(audio)))


def test_pruned_posteriors_agree(root, audio):
    model = open_foreign(str(root / "ivector"), top_components=2, min_posterior=0.025)
    features = Batch.of(archive(root / "ivector/final.ark"))
    assert_agree("pruned", model.embed(features), archive(root / "ivector/pruned.ark"))


def test_full_covariances_agree(root, audio, tmp_path):
    """A diagonal mixture of rotated features is a full one of the features themselves, with the same posteriors."""
    folder = shutil.copytree(root / "ivector-text", tmp_path / "model")
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(72, 72)))[0]

    def text(rows):
        return " [\n" + "\n".join(" ".join(map(str, row)) for row in rows) + " ]\n"

    (folder / "rotation").write_text(text(rotation))
    shutil.copy(root / "ivector/final.ark", folder)
    kaldi(folder, ROTATED)
    _, weights, linear, diagonals = (tensor.double().numpy() for tensor in archive(folder / "rotated.dubm"))
    precisions = [rotation.T * diagonal @ rotation for diagonal in diagonals]
    triangles = "".join(text(row[: n + 1] for n, row in enumerate(matrix)) for matrix in precisions)
    (folder / "final_ubm.txt").write_text(
        f"<FullGMM> <GCONSTS> {text([weights])} <WEIGHTS> {text([weights])} "
        f"<MEANS_INVCOVARS> {text(linear @ rotation)} <INV_COVARS> {triangles} </FullGMM>"
    )
    model = open_foreign(str(folder))
    assert_agree("full covariances", model.embed(model.features(audio)), archive(folder / "embeddings.ark"))


def test_training_the_back_end_gives_kaldis_scores(root):
    embeddings = torch.stack(archive(root / "ivector/embeddings.ark"))
    backend = Plda(12, 6)
    backend.fit(lambda: [(embeddings, torch.arange(len(embeddings)) // EACH)], SPEAKERS, smoothing=0.0)
    ours = backend.score(backend(embeddings), backend(embeddings[:3]), torch.ones(3, 1))
    assert_agree("trained back end", ours, scores(root / "ivector/pair-scores", len(embeddings)))


def test_conf_files_are_honoured_and_change_the_fingerprint(root, audio, tmp_path):
    folder = shutil.copytree(root / "ivector/exp/extractor", tmp_path / "model")
    (folder / "mfcc.conf").write_text(
        "--num-ceps=18\n--high-freq=-400\n--low-freq=100\n--frame-length=20\n--frame-shift=15\n--use-energy=false\n"
        "--cepstral-lifter=10\n--preemphasis-coefficient=0.9\n"
    )
    (folder / "vad.conf").write_text("--vad-energy-mean-scale=0.9\n--vad-frames-context=3\n")
    (folder / "delta_opts").write_text("--delta-order=3")
    script = FRONT.format(deltas="--delta-order=3").replace("conf/", "").replace("../wav.scp", "wav.scp")
    (folder / "wav.scp").write_text("".join(f"{name} {root / name}.wav\n" for name in audio.ids[:4]))
    kaldi(folder, script)
    model = open_foreign(str(folder))
    ours = model.features(audio.select(slice(4))).rows()
    assert_agree("other options", ours, archive(folder / "final.ark"), FEATURE_TOLERANCE)
    assert model.fingerprint() != open_foreign(str(root / "ivector")).fingerprint()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--sample-frequency=8000", "only 16000.0 is supported"),
        ("--window-type=hamming", "only povey is supported"),
        ("--vtln-low=90", "--vtln-low=90, which is not supported"),
        ("--num-ceps=many", "takes a value like 13"),
        ("--num-ceps=20", "takes 30 features a frame, but .*mfcc.conf gives 20"),
    ],
)
def test_unsupported_conf_files_are_refused(root, tmp_path, line, message):
    folder = shutil.copytree(root / "xvector-text", tmp_path / "model")
    (folder / "mfcc.conf").write_text(line)
    with pytest.raises(UserError, match=message):
        open_foreign(str(folder))


@pytest.mark.parametrize("folder", ["ivector/exp/extractor", "xvector/exp/extractor", "ivector-text", "xvector-text"])
def test_a_truncated_file_is_refused_by_name(root, tmp_path, folder):
    copy = shutil.copytree(root / folder, tmp_path / "model")
    files = [path for path in copy.rglob("*") if path.name.startswith(("final", "plda", "mean", "transform"))]
    assert len(files) >= 4
    for path in files:
        whole = path.read_bytes()
        for size in (0, 1, 7, len(whole) // 3, len(whole) - 4):
            path.write_bytes(whole[:size])
            with pytest.raises(UserError, match=f"{path.name} is truncated"):
                open_foreign(str(copy))
        path.write_bytes(whole)


def test_a_back_end_of_another_model_is_refused(root):
    with pytest.raises(UserError, match=r"mean\.vec is for embeddings of 12 dimensions, but the model's have 16"):
        open_foreign(str(root / "xvector"), backend=str(root / "ivector-text"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("RectifiedLinearComponent", "SigmoidComponent", "it has AffineComponent, SigmoidComponent"),
        ("Offset(tdnn1.batchnorm, 2)", "Offset(input, 2)", "not offsets of one earlier layer"),
        ("<OutputStddevs> T", "<OutputStddevs> F", "mean and standard deviation"),
    ],
)
def test_other_networks_are_refused(root, tmp_path, old, new, message):
    (tmp_path / "final.raw").write_text((root / "xvector-text/final.raw").read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        open_foreign(str(tmp_path), scoring="cosine")
