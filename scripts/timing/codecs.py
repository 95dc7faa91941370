"""All seven codecs."""

import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import imageio_ffmpeg
import torch

from asr_sr_bench.audio.pcm import to_int16
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.plugins.components import specs

from .contest import Contest, clips

_RAW = "-f s16le -ar 16000 -ac 1"
_SETTINGS = {
    "opus": ("-c:a libopus -b:a 8k -f ogg", "-f ogg"),
    "speex": ("-c:a libspeex -b:a 11k -f ogg", "-f ogg -c:a libspeex"),
    "amr": ("-c:a libvo_amrwbenc -b:a 6600 -f amr", "-f amr"),
    "aac_v": ("-c:a aac -q:a 0.4 -f adts", "-f aac"),
    "aac_c": ("-c:a aac -b:a 15k -f adts", "-f aac"),
    "mp3_v": ("-c:a libmp3lame -q:a 4 -f mp3", "-f mp3"),
    "mp3_c": ("-c:a libmp3lame -b:a 24k -f mp3", "-f mp3"),
}


def codec(corpus: Sequence[Utterance]) -> Contest:
    audio, program = clips(corpus, 32, 3), imageio_ffmpeg.get_ffmpeg_exe()
    layers = [specs("defense", name)[0].build() for name in _SETTINGS]

    def ffmpeg(reading: str, writing: str, data: bytes) -> bytes:
        command = [program, "-loglevel", "error", *reading.split(), "-i", "-", *writing.split(), "-"]
        return subprocess.run(command, input=data, capture_output=True, check=True).stdout

    def round_trip(job: tuple[tuple[str, str], torch.Tensor]) -> bytes:
        (encoding, decoding), clip = job
        return ffmpeg(decoding, _RAW, ffmpeg(_RAW, encoding, clip.numpy().tobytes()))

    def two_processes_a_clip() -> list[bytes]:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return list(pool.map(round_trip, product(_SETTINGS.values(), to_int16(audio.values))))

    return Contest(lambda: [layer(audio) for layer in layers], {1: two_processes_a_clip})
