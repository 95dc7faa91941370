"""A recogniser behind any server that speaks OpenAI's transcription protocol."""

import hashlib
import json
import math
import os
import random
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import requests
import torch
import urllib3

from asr_sr_bench.audio.io import wav_bytes
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.languages import known_language, whisper_code
from asr_sr_bench.common.redaction import MASK, hiding, masked, masked_transcript
from asr_sr_bench.decision import Decision, Passage
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.models.base import NOT_SENT, RecogniserError, TokenRecogniser
from asr_sr_bench.models.pieces import in_pieces, seconds_allowed

_PATH = "/audio/transcriptions"
_RETRIED = (408, 409, 429, 498)  # the last is Groq's, for a tier that is full
_LONGEST_WAIT = 120.0
_LARGEST_REPLY = 2**20  # beside the size of the audio, whose transcript may come with a time for each word
_WAV_HEADER, _SAMPLE_BYTES = 44, 2
_REMEMBERED = 4096
_FAILURES_IN_A_ROW = 10


class _Failure(Exception):
    """One attempt gave no transcript.

    Attributes:
        passing: whether another attempt may succeed.
        wait: the seconds that the server asked for.
    """

    def __init__(self, message: str, passing: bool = False, wait: float | None = None) -> None:
        super().__init__(message)
        self.passing, self.wait = passing and (wait or 0) <= _LONGEST_WAIT, wait


class Endpoint(TokenRecogniser):
    """A server as a recogniser. Each distinct clip is sent once, and none after ten in a row have failed.

    Args:
        url: the base, which ends in /v1, or the whole address. Redirects are not followed.
        name: the server's name for its model.
        key_env: the environment variable that holds the key.
        language: the spoken language, which is sent as Whisper writes it. With none, the server is told none.
        fields: further form fields, written as in a URL: "temperature_inc=0&prompt=Hello". They are sent as they are,
            in place of ours of the same name. One without a value, as in "language=", is not sent.
        version: your own label for the model behind the name. Finished results are reused only under the same one.
        timeout: seconds for one attempt, or for each minute of longer audio.
        in_flight, per_minute, max_requests: limits for the whole command. Every attempt counts.
        max_megabytes: the largest file that the server takes. Longer audio is sent in pieces, cut at pauses.

    Attributes:
        requests: how many have been sent for each utterance.
    """

    external = times_itself = True
    unkeyed = ("key_env", "timeout", "retries", "in_flight", "per_minute", "max_requests")

    def __init__(
        self,
        url: str = "",
        name: str = "",
        key_env: str | None = None,
        language: str | None = None,
        fields: str = "",
        version: str = "",
        timeout: float = 60.0,
        retries: int = 5,
        in_flight: int = 4,
        per_minute: float | None = None,
        max_requests: int | None = None,
        max_megabytes: float | None = 25.0,
    ) -> None:
        super().__init__()
        parts = urlsplit(url)
        require(parts.scheme in ("http", "https") and parts.hostname, "url must be the server's, as in https://HOST/v1")
        require("@" not in parts.netloc, "url holds a password. Put the key in a variable, and name that in key_env")
        require(name, "name must be the server's name for its model")
        require(0 < timeout < math.inf and 0 <= retries <= 100, "timeout must be positive, and retries from 0 to 100")
        require(1 <= in_flight <= 256, f"in_flight must be from 1 to 256, got {in_flight}")
        require(all(limit is None or limit > 0 for limit in (per_minute, max_requests)), "a limit must be above 0")
        if max_megabytes is not None:
            require(0.1 <= max_megabytes < math.inf, f"max_megabytes must be 0.1 or more, got {max_megabytes}")
            self.window_samples = int(max_megabytes * 1e6 - _WAV_HEADER) // _SAMPLE_BYTES
        self._key_env = key_env
        # The name is not shown, since a common slip is to give the key itself.
        require(self._key or not key_env, "the variable that key_env names is not set. Give its name, not the key")
        require(self._key.isascii() and self._key.isprintable(), "the key holds a character that no header can")
        path = parts.path.rstrip("/")
        self._url = parts._replace(path=path if path.endswith((_PATH, "/inference")) else path + _PATH).geturl()
        self._fields, self._given, self.version = _form(name, language, fields), (url, fields), version
        self._timeout, self._retries = timeout, retries
        self.in_flight, self.per_minute, self.max_requests = in_flight, per_minute, max_requests
        self.settled_params = {"language": self.language_in(fields) or language}
        self.requests: Counter[str] = Counter()
        self._answers: dict[bytes, Decision | RecogniserError] = {}
        self._is_warm = False
        self._failures: list[str] = []
        self._next_start = 0.0
        self._lock = threading.Lock()

    @staticmethod
    def language_in(fields: str) -> str | None:
        """The language that `fields` names, if any.

        >>> Endpoint.language_in("prompt=Hallo&language=de-CH"), Endpoint.language_in("language=auto")
        ('de', None)
        """
        return known_language(dict(parse_qsl(fields)).get("language", ""))

    def rows_per_pass(self, samples: int) -> int:
        return 4 * self.in_flight

    def _decisions(self, encoded: Batch) -> list[Decision]:
        return in_pieces(self._send, encoded, self.window_samples)

    def _send(self, clips: Batch) -> list[Decision]:
        files = [wav_bytes(row) for row in clips.rows()]
        keys = [hashlib.blake2b(file).digest() for file in files]
        new = {key: pair for key, *pair in zip(keys, clips.ids, files, strict=True) if key not in self._answers}
        # An interrupted run waits for none of this pool's threads, and `left` keeps them from sending more.
        left = threading.Event()
        try:
            with hiding(self._given), ThreadPool(max(1, self.in_flight // _ranks())) as pool:
                self._answers.update(zip(new, pool.starmap(partial(self._answer, left), new.values(), 1), strict=True))
        finally:
            left.set()
        answers = [self._answers[key] for key in keys]
        for key in list(self._answers)[:-_REMEMBERED]:
            del self._answers[key]
        failed = {key: own for key, own in zip(keys, answers, strict=True) if isinstance(own, RecogniserError)}
        if len(set(clips.ids)) == 1:  # a failed batch is asked again clip by clip, which must cost no more requests
            for key in failed:
                self._answers.pop(key, None)
        if failed:
            raise next(iter(failed.values()))
        return [answer for answer in answers if isinstance(answer, Decision)]

    def _answer(self, left: threading.Event, name: str, file: bytes) -> Decision | RecogniserError:
        if len(self._failures) >= _FAILURES_IN_A_ROW:
            return RecogniserError(f"{NOT_SENT}, after {_FAILURES_IN_A_ROW} failures in a row: {self._failures[-1]}")
        try:
            decision = self._ask(left, name, file)
        except _Failure as failure:
            self._failures.append(masked(self._without_key(str(failure)))[:400])
            return RecogniserError(self._failures[-1])
        self._failures = []
        passages = tuple(own._replace(text=self._without_secrets(own.text)) for own in decision.passages)
        return replace(decision, answer=self._without_secrets(decision.answer), passages=passages)

    def _ask(self, left: threading.Event, name: str, file: bytes) -> Decision:
        for retry in range(self._retries):
            try:
                return self._attempt(left, name, file)
            except _Failure as failure:
                if not failure.passing:
                    raise
                time.sleep(_pause(retry, failure.wait))
        return self._attempt(left, name, file)

    @property
    def _key(self) -> str:
        return os.environ.get(self._key_env, "").strip() if self._key_env else ""

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, MASK) if self._key else text

    def _without_secrets(self, transcript: str) -> str:
        """On one line. A key that could be a spoken word stays, since masking it would change the WER."""
        is_word = self._key.isalpha() and len(self._key) < 16
        text = transcript if is_word else self._without_key(transcript)
        return masked_transcript(" ".join(text.split()))

    def _take_turn(self, left: threading.Event, name: str) -> None:
        with self._lock:
            if self.max_requests is not None and self.requests.total() >= self.max_requests // _ranks():
                # No `RecogniserError`, which a search would take for one query's bad luck, and go on without.
                raise UserError(
                    f"{NOT_SENT}: max_requests={self.max_requests} is spent; the same command goes on from here"
                )
            self.requests[name] += 1
            start = max(time.monotonic(), self._next_start)
            self._next_start = start + (60 * _ranks() / self.per_minute if self.per_minute else 0)
        if left.wait(max(0.0, start - time.monotonic())):
            raise _Failure("the run was interrupted")

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """As `auth`, it also keeps a password in .netrc from being sent."""
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def _attempt(self, left: threading.Event, name: str, file: bytes) -> Decision:
        """Its seconds are those of this request alone. Until the server has answered once it may be cold: no time."""
        self._take_turn(left, name)
        timeout, largest = seconds_allowed(self._timeout, len(file) // _SAMPLE_BYTES), _LARGEST_REPLY + len(file)
        files, body = {"file": ("audio.wav", file, "audio/wav")}, b""
        was_warm, started = self._is_warm, time.perf_counter()
        try:
            with requests.post(
                self._url,
                self._fields,
                files=files,
                auth=self._authorise,
                timeout=timeout,
                allow_redirects=False,
                stream=True,
            ) as reply:
                while len(body) <= largest and (part := reply.raw.read1(_LARGEST_REPLY, decode_content=True)):
                    body += part
                    if time.perf_counter() - started > timeout:
                        raise requests.Timeout
        except (requests.Timeout, urllib3.exceptions.TimeoutError):
            raise _Failure(f"the server gave no answer within {timeout:g} s", passing=True) from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            passing = not isinstance(error, requests.exceptions.SSLError)
            raise _Failure(f"the connection to {self._url} failed ({type(error).__name__})", passing) from None
        seconds = time.perf_counter() - started
        decision, self._is_warm = self._transcript(reply, body), True
        return replace(decision, seconds=seconds if was_warm else None)

    def _transcript(self, reply: requests.Response, data: bytes) -> Decision:
        body = data.decode("utf-8", "replace")
        status, said = reply.status_code, " ".join(masked(self._without_key(body)).split())[:300]
        if status != 200:
            passing = (status in _RETRIED or status >= 500) and "insufficient_quota" not in body
            raise _Failure(f"the server answered {status}: {said}", passing, _asked_wait(reply))
        try:
            body = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise _Failure(f"the server's answer is not UTF-8, as JSON must be: {said}") from None
        with suppress(ValueError, RecursionError):
            content = json.loads(body)
            if isinstance(content, dict) and isinstance(content.get("text"), str) and not content.get("error"):
                return Decision(content["text"], passages=_passages(content))
        raise _Failure(f"the server answered 200 without a transcript: {said}")


def _passages(content: dict[str, Any]) -> tuple[Passage, ...]:
    """The segments of a reply, which it has with response_format=verbose_json. There are none unless all are sound."""
    try:
        found = [Passage(float(own["start"]), float(own["end"]), str(own["text"])) for own in content["segments"]]
    except (KeyError, TypeError, ValueError, OverflowError):
        return ()
    return tuple(found) if all(0 <= start <= end < math.inf for start, end, _ in found) else ()


def _form(name: str, language: str | None, fields: str) -> list[tuple[str, str]]:
    """All fields of a request but the file. A name may occur several times."""
    parts = list(filter(None, fields.split("&")))
    require(
        all("=" in part for part in parts),
        "fields must be NAME=VALUE pairs joined by &. Inside a value, write %26 for & and %2B for +",
    )
    given = parse_qsl(fields, keep_blank_values=True)
    if language and (named := Endpoint.language_in(fields)):
        require(
            whisper_code(language) == whisper_code(named),
            f'language is "{language}", but fields names "{named}". Give only one of them',
        )
    usual = {
        "model": name,
        "language": language and whisper_code(language),
        "temperature": "0",
        "response_format": "json",
    }
    kept = [(field, value) for field, value in usual.items() if field not in dict(given)]
    return [(field, value) for field, value in (*kept, *given) if value]


def _ranks() -> int:
    return torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1


def _asked_wait(reply: requests.Response) -> float | None:
    with suppress(KeyError, ValueError):
        return float(reply.headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(reply.headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(reply.headers["retry-after"]).timestamp() - time.time()
    return None


def _pause(retry: int, asked: float | None) -> float:
    if asked is not None and asked >= 0:
        return asked
    return min(0.5 * 2**retry, 8) * (1 - 0.25 * random.SystemRandom().random())
