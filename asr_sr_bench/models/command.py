"""Any program as a recogniser: the path of a WAV file in, text out."""

import math
import os
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from torch import Tensor

from asr_sr_bench.audio.io import encode_wav
from asr_sr_bench.audio.tape import Tape
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.hashing import digest, file_digest
from asr_sr_bench.common.languages import ENGLISH, whisper_code
from asr_sr_bench.common.redaction import hiding, is_secret_variable, masked, masked_transcript
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.models.base import Recogniser, RecogniserError
from asr_sr_bench.models.pieces import seconds_allowed

_PLACEHOLDER = "{audio}"
_VARIABLE = re.compile(r"\$([A-Z_][A-Z\d_]*)\b")
_SCRIPT_FOLLOWS = re.compile(r"-[a-z]*c")


class Command(Recogniser):
    """Runs the program once a clip, without a shell, and takes what it prints as the transcript.

    Args:
        command: the program and its arguments, quoted as in a shell. `{audio}` stands for a 16-bit, 16 kHz mono WAV
            file; without it, the path comes last. A variable that is named as a secret, like `$API_KEY`, is read from
            the environment when the program starts. Any other `$` is left as it is.
        timeout: seconds a clip, or a minute of longer audio, after which the program and its children are killed.
        language: the spoken language, by default English. `{language}` stands for its code as Whisper writes it.
        version: your own label for the model behind the program. Finished results are reused only under the same one.

    >>> model = Command("echo --token $API_KEY --input {audio}", timeout=30)
    """

    external = True

    def __init__(
        self, command: str = "", timeout: float = 60.0, language: str | None = None, version: str = ""
    ) -> None:
        super().__init__()
        require(0 < timeout < math.inf, f"timeout must be a positive number of seconds, got {timeout}")
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise UserError(f"cannot split the command {masked(command)!r}: {error}. Check its quotes.") from error
        require(words, "the command is empty. Name your recogniser's program: model.command.command=PROGRAM")
        program = shutil.which(Path(words[0]).expanduser() if words[0].startswith("~/") else words[0])
        require(program, f'the program "{masked(words[0])}" was not found or is not executable. Give its full path.')
        self._command, self.version = command, version
        words = [word.replace("{language}", whisper_code(language or ENGLISH)) for word in words]
        self._name, self._program, self._timeout = words[0], str(program), timeout
        self._arguments = words[1:] if any(_PLACEHOLDER in word for word in words[1:]) else [*words[1:], _PLACEHOLDER]

    def fingerprint(self) -> str:
        """Covers the arguments, the program, and each file that an argument or an `--option=FILE` names."""
        contents = []
        for word in (self._program, *self._arguments, *(word.partition("=")[2] for word in self._arguments)):
            with suppress(OSError):  # a word that is too long for a path, or a program that may be run but not read
                if Path(word).is_file():
                    contents.append(file_digest(Path(word)))
        return digest(self._name, self._arguments, contents)

    def decode(self, encoded: Batch) -> list[str]:
        return [self._hear(name, row) for name, row in zip(encoded.ids, encoded.rows(), strict=True)]

    def decode_tape(self, name: str, tape: Tape) -> str:
        """As `decode`, for a long recording. The program gets all of it in one file, and it is never in memory."""
        if type(self).decode is not Command.decode:  # a subclass's own transcripts are the ones to judge
            return self.decode(Batch.of([tape[:]], [name]))[0]
        return self._hear(name, tape)

    def _hear(self, name: str, waveform: Tensor | Tape) -> str:
        with TemporaryDirectory(prefix="asr-sr-bench-", ignore_cleanup_errors=True) as folder:
            audio, output, errors = (Path(folder, file) for file in ("audio.wav", "stdout", "stderr"))
            with audio.open("wb") as file:
                encode_wav(file, waveform)
            failure = self._run(audio, output, errors, seconds_allowed(self._timeout, len(waveform)))
            printed, complaint = output.read_bytes(), " ".join(errors.read_text("utf-8", "replace").split())
        with hiding(self._command):
            if failure:
                said = f": {masked(complaint)[-300:]}" if complaint else ""
                raise RecogniserError(f'"{self._name}" {failure} on {name}{said}{self._unset_secrets()}')
            try:
                return masked_transcript(" ".join(printed.decode("utf-8-sig").split()))
            except UnicodeDecodeError as error:
                raise RecogniserError(
                    f'"{self._name}" printed the byte {error.object[error.start]:#x} on {name}, which is not UTF-8. '
                    "Have it print UTF-8."
                ) from None

    def _unset_secrets(self) -> str:
        names = [name for name in _VARIABLE.findall(self._command) if is_secret_variable(name)]
        return "".join(f" (${name} is not set)" for name in dict.fromkeys(names) if name not in os.environ)

    def _words(self, audio: Path) -> list[str]:
        """A script, as in `sh -c '...'`, reads the environment itself: a secret pasted into it would be run as code."""
        words = [self._program]
        for argument in self._arguments:
            is_script = _SCRIPT_FOLLOWS.fullmatch(words[-1]) and len(argument.split()) > 1
            word = argument.replace(_PLACEHOLDER, str(audio))
            words.append(word if is_script else _VARIABLE.sub(_read_secret, word))
        return words

    def _run(self, audio: Path, output: Path, errors: Path, timeout: float) -> str | None:
        """What went wrong, if anything. Output goes to files, since a child left running would hold a pipe open."""
        words = self._words(audio)
        with output.open("wb") as out, errors.open("wb") as err:
            try:
                process = subprocess.Popen(
                    words, stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True
                )
            except OSError as error:
                return f"could not start ({error.strerror})"
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            return f"gave no answer within {timeout:g} s"
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if status < 0:
            return f"was killed by signal {-status}"
        return f"exited with status {status}" if status else None


def _read_secret(variable: re.Match[str]) -> str:
    return os.environ.get(variable[1], variable[0]) if is_secret_variable(variable[1]) else variable[0]
