"""Any program as a recogniser: the path of a WAV file in, text out."""

import hashlib
import math
import os
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import soundfile
from torch import Tensor

from asr_sr_bench.audio.pcm import SAMPLE_RATE, to_int16
from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.hashing import digest
from asr_sr_bench.models.base import Recogniser, RecogniserError

_PLACEHOLDER = "{audio}"


class Command(Recogniser):
    """Runs the program once a clip, without a shell, and takes what it prints as the transcript.

    Args:
        command: the program and its arguments, quoted as in a shell. `{audio}` stands for a 16-bit, 16 kHz mono WAV
            file; without it, the path comes last.
        timeout: seconds a clip, after which the program and its children are killed.
    """

    def __init__(self, command: str = "", timeout: float = 60.0) -> None:
        super().__init__()
        require(0 < timeout < math.inf, f"timeout must be a positive number of seconds, got {timeout}")
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise UserError(f"cannot split the command {command!r}: {error}. Check its quotes.") from error
        require(words, "the command is empty. Name your recogniser's program: model.command.command=PROGRAM")
        program = shutil.which(Path(words[0]).expanduser() if words[0].startswith("~/") else words[0])
        require(program, f'the program "{words[0]}" was not found or is not executable. Give its full path.')
        self._name, self._program, self._timeout = words[0], str(program), timeout
        self._arguments = words[1:] if any(_PLACEHOLDER in word for word in words[1:]) else [*words[1:], _PLACEHOLDER]

    def fingerprint(self) -> str:
        """Covers the arguments, the program, and each file that an argument or an `--option=FILE` names."""
        contents = []
        for word in (self._program, *self._arguments, *(word.partition("=")[2] for word in self._arguments)):
            with suppress(OSError):  # a word that is too long for a path, or a program that may be run but not read
                if Path(word).is_file():
                    with Path(word).open("rb") as file:
                        contents.append(hashlib.file_digest(file, "sha256").hexdigest())
        return digest(self._name, self._arguments, contents)

    def decode(self, encoded: Batch) -> list[str]:
        return [self._hear(name, row) for name, row in zip(encoded.ids, encoded.rows(), strict=True)]

    def _hear(self, name: str, waveform: Tensor) -> str:
        with TemporaryDirectory(prefix="asr-sr-bench-", ignore_cleanup_errors=True) as folder:
            audio, output, errors = (Path(folder, file) for file in ("audio.wav", "stdout", "stderr"))
            soundfile.write(audio, to_int16(waveform.detach()).cpu().numpy(), SAMPLE_RATE, "PCM_16")
            failure = self._run(audio, output, errors)
            text, complaint = (" ".join(file.read_text("utf-8", "replace").split()) for file in (output, errors))
        if failure or not text:
            said = f": {complaint[-300:]}" if complaint else ""
            raise RecogniserError(f'"{self._name}" {failure or "printed nothing"} on {name}{said}')
        return text

    def _run(self, audio: Path, output: Path, errors: Path) -> str | None:
        """What went wrong, if anything. Output goes to files, since a child left running would hold a pipe open."""
        words = [self._program, *(word.replace(_PLACEHOLDER, str(audio)) for word in self._arguments)]
        with output.open("wb") as out, errors.open("wb") as err:
            try:
                process = subprocess.Popen(
                    words, stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True
                )
            except OSError as error:
                return f"could not start ({error.strerror})"
        try:
            status = process.wait(self._timeout)
        except subprocess.TimeoutExpired:
            return f"gave no answer within {self._timeout:g} s"
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if status < 0:
            return f"was killed by signal {-status}"
        return f"exited with status {status}" if status else None
