"""A recogniser behind a server: a stub that misbehaves on request, and transformers' own server."""

import email
import io
import json
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import soundfile
import torch

from asr_sr_bench.batch import Batch
from asr_sr_bench.commands.main import bench
from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.errors import UserError
from asr_sr_bench.lightning_modules.work import Timer, Work
from asr_sr_bench.models import endpoint
from asr_sr_bench.models.base import RecogniserError
from asr_sr_bench.system import System
from tests.offsets import QUIET, table
from tests.toys import noise

KEY = "plain-looking-4711-key"
HEARD = 200, {}, {"text": " open the\ndoor"}


class Stub(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        form = email.message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body)
        parts = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
        server.fields.append(
            [
                (part.get_param("name", header="content-disposition"), part.get_payload(decode=True))
                for part in form.get_payload()
            ]
        )
        server.requests.append((self.path, self.headers["Authorization"], parts))
        reply = server.replies.pop(0) if server.replies else server.usual
        if server.meeting:
            server.meeting.wait()
        if reply == "hang":
            server.closing.wait()
        if reply in ("hang", "drop"):
            return
        status, headers, content = reply
        data = json.dumps(content) if isinstance(content, dict) else content
        data = data.encode() if isinstance(data, str) else data
        self.send_response(status)
        for name, value in ({"Content-Length": len(data)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Stub) as stub:
        stub.requests, stub.replies, stub.usual, stub.meeting, stub.closing = [], [], HEARD, None, threading.Event()
        stub.url, stub.waits, pause = f"http://127.0.0.1:{stub.server_port}/v1", [], endpoint._pause
        stub.fields = []
        monkeypatch.setenv("MY_KEY", KEY)
        monkeypatch.setattr(endpoint, "_pause", lambda *given: stub.waits.append(pause(*given)) or 0)
        threading.Thread(target=stub.serve_forever, args=(0.01,), daemon=True).start()
        yield stub
        stub.closing.set()
        stub.shutdown()


def model(server, **params):
    return endpoint.Endpoint(server.url, "tiny", "MY_KEY", **params)


def test_a_timing_is_of_fresh_requests_even_for_clips_that_the_server_has_heard(server, voices):
    remote, clips = model(server), Checker(1, False).check(read_corpus(voices)[:5])
    remote.transcribe(load_batch(clips))
    work = Work(System(remote), clips, decisions=1)
    for sent in (10, 15):
        Timer([work], torch.device("cpu")).seconds(work)
        assert len(server.requests) == sent


def test_the_request_is_that_of_openais_client(server):
    import openai

    audio = noise(2000)
    assert model(server, language="de").transcribe(audio) == ["open the door"]
    file = server.requests[0][2]["file"].get_payload(decode=True)
    client = openai.OpenAI(base_url=server.url, api_key=KEY)
    fields = {"model": "tiny", "language": "de", "temperature": 0, "response_format": "json"}
    client.audio.transcriptions.create(file=("audio.wav", file), **fields)
    ours, theirs = (
        (path, key, {name: (part.get_filename(), part.get_payload(decode=True)) for name, part in parts.items()})
        for path, key, parts in server.requests
    )
    assert ours == theirs
    assert soundfile.read(io.BytesIO(file))[0].tolist() == audio.values[0].tolist()


@pytest.mark.parametrize(
    "reply, least, most",
    [
        ((429, {"Retry-After": "7"}, {}), 7, 7),
        ((429, {"Retry-After": "7", "retry-after-ms": "250"}, {}), 0.25, 0.25),
        ((503, {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, "<html>"), 0.375, 0.5),
        ((500, {}, {"text": "not this"}), 0.375, 0.5),
        ((408, {}, {}), 0.375, 0.5),
        ((498, {}, {"error": {"code": "capacity_exceeded"}}), 0.375, 0.5),
        ((200, {"Content-Length": 99}, {"text": "cut"}), 0.375, 0.5),
        ("hang", 0.375, 0.5),
        ("drop", 0.375, 0.5),
    ],
)
def test_a_passing_failure_is_retried_after_its_wait_and_a_lasting_one_is_an_error(server, reply, least, most):
    server.replies, tried = [reply], model(server, timeout=0.5 if reply == "hang" else 60, retries=1)
    assert tried.transcribe(noise(2000)) == ["open the door"] and tried.requests.total() == 2
    assert least <= server.waits[0] <= most
    server.usual = reply
    with pytest.raises(RecogniserError):
        tried.transcribe(noise(2001))
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    "reply, cause",
    [
        ((401, {}, {"error": {"message": f"Incorrect API key: {KEY}"}}), "401.*Incorrect API key"),
        ((429, {}, {"error": {"code": "insufficient_quota"}}), "insufficient_quota"),
        ((429, {"Retry-After": "3600"}, {}), "429"),
        ((307, {"Location": "/v2"}, {}), "307"),
        ((200, {}, {"error": "failed to read WAV file"}), "200 without a transcript.*failed to read"),
        ((200, {}, {"text": None}), "200 without a transcript"),
        ((200, {}, "<html>Sign in</html>"), "200 without a transcript"),
        ((200, {}, '{"text": "schön"}'.encode("latin-1")), "not UTF-8"),
    ],
)
def test_a_final_failure_is_sent_once_and_is_never_a_transcript(server, reply, cause):
    server.usual = reply
    with pytest.raises(RecogniserError, match=cause) as raised:
        model(server).transcribe(noise(2000))
    assert len(server.requests) == 1 and KEY not in str(raised.value)


def test_a_reply_in_utf_8_is_read_with_or_without_a_byte_order_mark(server):
    server.replies = [(200, {}, '{"text": "schön"}'.encode(encoding)) for encoding in ("utf-8", "utf-8-sig")]
    assert model(server).transcribe(noise(2000, 2001)) == ["schön"] * 2


def test_audio_over_the_servers_limit_is_sent_in_pieces_that_are_cut_at_pauses(server):
    clip = noise(120_000).values[0]
    clip[40_000:44_800] = clip[80_000:84_800] = 0
    server.replies = [(200, {}, {"text": text}) for text in ("one", "two", "three")]
    (decision,) = model(server, max_megabytes=0.1, in_flight=1).decide(Batch.of([clip]))
    files = [parts["file"].get_payload(decode=True) for _, _, parts in server.requests]
    assert max(map(len, files)) <= 100_000
    assert [sample for file in files for sample in soundfile.read(io.BytesIO(file))[0]] == clip.tolist()
    assert decision.answer == "one two three"
    assert [passage.start for passage in decision.passages] == pytest.approx([0, 2.65, 5.15], abs=0.01)


@pytest.mark.parametrize(("end", "passages"), [(1.5, ((0.5, 1.5, "Hi."),)), (None, ()), (0.1, ())])
def test_the_servers_segments_give_times_if_they_are_sound(server, end, passages):
    server.usual = 200, {}, {"text": "Hi.", "segments": [{"start": 0.5, "end": end, "text": "Hi."}]}
    assert model(server).decide(noise(2000))[0].passages == passages


def test_a_key_that_the_server_writes_into_a_segment_is_masked(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "k3y-0f-m1ne")
    said = "Bad key k3y-0f-m1ne"
    server.usual = 200, {}, {"text": said, "segments": [{"start": 0, "end": 1, "text": said}]}
    (decision,) = model(server).decide(noise(2000))
    assert decision.answer == decision.passages[0].text == "Bad key ***"


def test_a_decision_has_the_seconds_of_the_one_request_that_gave_it(server, monkeypatch):
    def seven_a_request():
        return 7.0 * len(server.requests)

    monkeypatch.setattr(endpoint, "time", SimpleNamespace(**vars(time) | {"perf_counter": seven_a_request}))
    server.replies, remote = [HEARD, (503, {}, "busy"), (429, {}, "wait")], model(server)
    cold, retried, remembered = (remote.decide(noise(size))[0] for size in (2000, 3000, 3000))
    assert (cold.seconds, retried.seconds, remembered.seconds, len(server.requests)) == (None, 7, 7, 4)


def sent(server, name):
    return [value.decode() for field, value in server.fields[-1] if field == name]


@pytest.mark.parametrize(
    "params, language",
    [
        ({}, []),
        ({"language": "French"}, ["fr"]),
        ({"language": "nb-NO"}, ["no"]),
        ({"language": "zh-Hant"}, ["zh"]),
        ({"language": "de", "fields": "language=de-CH"}, ["de-CH"]),
        ({"language": "de", "fields": "language=auto"}, ["auto"]),
        ({"language": "de", "fields": "language="}, []),
    ],
)
def test_the_language_is_sent_in_the_protocols_form_if_one_is_named(server, params, language):
    model(server, **params).transcribe(noise(2000))
    assert sent(server, "language") == language


def test_repeated_fields_are_all_sent_and_their_text_stays_text(server):
    fields = "include[]=a&include[]=b&temperature=0.2&prompt=Grüße %26 C%2B%2B%0D%0AX-Extra: 1&a%0D%0AX-Extra: 1=b"
    model(server, fields=fields).transcribe(noise(2000))
    assert sent(server, "include[]") == ["a", "b"] and sent(server, "temperature") == ["0.2"]
    assert sent(server, "prompt") == ["Grüße & C++\r\nX-Extra: 1"]
    assert not any("X-Extra" in part for part in server.requests[0][2].values())


def test_a_secret_among_the_fields_is_masked_when_the_server_repeats_it(server):
    server.usual = 403, {}, "." * 290 + " c0ffee-4711-c0ffee has expired"
    with pytest.raises(RecogniserError, match="403") as raised:
        model(server, fields="api_key=c0ffee-4711-c0ffee").transcribe(noise(2000))
    assert "c0ffee" not in str(raised.value)


def test_an_empty_text_is_a_transcript_and_requests_are_in_flight_together(server):
    server.usual, server.meeting = (200, {}, {"text": ""}), threading.Barrier(3, timeout=30)
    assert model(server, in_flight=3).transcribe(noise(*range(2000, 2006))) == [""] * 6
    assert len(server.requests) == 6


def test_the_number_and_the_rate_of_requests_are_capped(server, monkeypatch):
    slept = []
    never_left = SimpleNamespace(wait=slept.append, set=lambda: None)
    monkeypatch.setattr(endpoint, "threading", SimpleNamespace(Event=lambda: never_left, Lock=threading.Lock))
    with pytest.raises(UserError, match="max_requests=3 is spent"):
        model(server, max_requests=3, per_minute=0.1).transcribe(noise(*range(2000, 2005)))
    assert len(server.requests) == 3 and sorted(slept) == pytest.approx([0, 600, 1200], abs=60)


@pytest.mark.parametrize(
    "params, cause",
    [
        ({"url": ""}, "url must be"),
        ({"url": "http://me:pw@127.0.0.1/v1"}, "password"),
        ({"key_env": KEY}, "not set"),
        ({"fields": "prompt=Q&A"}, "%26"),
        ({"language": "fr", "fields": "language=de"}, "only one"),
    ],
)
def test_a_missing_address_a_key_as_an_option_and_unclear_fields_are_refused(params, cause):
    with pytest.raises(UserError, match=cause) as raised:
        endpoint.Endpoint(**{"url": "http://127.0.0.1/v1", "name": "tiny"} | params)
    assert KEY not in str(raised.value)


def options(url, name="tiny"):
    return ["models=endpoint", f"model.endpoint.url={url}", f"model.endpoint.name={name}", *QUIET]


def test_a_grid_records_errors_resumes_them_and_writes_the_key_nowhere(server, voices, tmp_path, capfd):
    command = [*options(server.url), "model.endpoint.key_env=MY_KEY", f"data.root={voices}", f"out={tmp_path}"]
    command += ["attacks=[none,kenansville,pgd]", "modes=non_adaptive", "limit=3", "wandb.mode=offline"]
    assert bench([*command, "model.endpoint.max_requests=12"]) == 1
    assert any("max_requests=12" in row["error"] for row in table(tmp_path / "utterances.csv"))
    assert len(server.requests) == 12
    server.replies = [HEARD] * 4 + [(503, {}, {"detail": f"Bearer {KEY}"})]
    assert bench(command) == 0
    assert [(row["n"], row["errors"]) for row in table(tmp_path / "results.csv")] == [("3", "0")] * 2
    said = "".join(capfd.readouterr())
    assert "requests to the server" in said and "gives only decisions" in said and KEY not in said
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_another_model_behind_the_same_name_is_tested_anew(server, voices, tmp_path):
    command = [*options(server.url), f"data.root={voices}", f"out={tmp_path}", "attacks=none", "limit=2"]
    for text in ("one model", "another model"):
        server.usual = 200, {}, {"text": text}
        assert bench([*command, "save_report=false"]) == 0
        assert {row["prediction"] for row in table(tmp_path / "utterances.csv")} == {text}


@pytest.mark.parametrize(
    "column, given", [("German", []), ("", ["language=deu"]), ("", ["model.endpoint.fields=language=de"])]
)
def test_the_run_and_the_server_have_one_language(server, voices, tmp_path, column, given):
    (tmp_path / "list.csv").write_text(f"path,text,language\n{next(voices.rglob('*.wav'))},schön,{column}\n", "utf-8")
    server.usual = 200, {}, {"text": "schon"}  # which is the same word only by the rules for English
    command = [*options(server.url), f"data.root={tmp_path / 'list.csv'}", f"out={tmp_path / 'out'}", "attacks=none"]
    assert bench([*command, "save_report=false", *given]) == 0
    assert sent(server, "language") == ["de"] and table(tmp_path / "out" / "results.csv")[0]["clean_wer"] == "1.0"


@pytest.mark.parametrize("study", [["attacks=kenansville"], ["mutator=deletion", "models=[endpoint,pocketsphinx]"]])
def test_generated_tests_and_asdf_work_on_it(server, tmp_path, study):
    (tmp_path / "texts.txt").write_text("Open the door.\n")
    helpers = [f"generation.{name}=null" for name in ("second_opinion", "embedding_model", "guide")]
    more = [f"texts={tmp_path / 'texts.txt'}", "tts=espeak", f"out={tmp_path / 'out'}", "save_report=false"]
    assert bench([*options(server.url), *more, *helpers, *study]) == 0
    rows = table(tmp_path / "out" / "utterances.csv")
    assert {row["prediction"] for row in rows if row["model"] == "endpoint"} == {"open the door"}
    assert sent(server, "language") == ["en"]


@pytest.mark.hub
@pytest.mark.corpus
def test_whisper_behind_transformers_own_server_has_the_local_models_transcripts(librispeech, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = ["serve", "--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    with (tmp_path / "log").open("w") as log:
        process = subprocess.Popen([Path(sys.executable).with_name("transformers"), *serve], stdout=log, stderr=log)
    try:
        while "Uvicorn running" not in (said := (tmp_path / "log").read_text()):
            assert process.poll() is None, said
            time.sleep(0.2)
        both = [*options(f"http://127.0.0.1:{port}/v1", "openai/whisper-tiny"), "models=[endpoint,whisper]"]
        both += [f"model.whisper.{own}" for own in ("timestamps=false", "no_speech_threshold=null", "padding=audio")]
        more = ["attacks=none", "modes=non_adaptive", "limit=4", "save_report=false", "model.endpoint.in_flight=1"]
        assert bench([*both, *more, f"data.root={librispeech}", f"out={tmp_path / 'out'}"]) == 0
    finally:
        process.kill()
        process.wait()
    texts = [row["prediction"] for row in table(tmp_path / "out" / "utterances.csv")]
    served, local = table(tmp_path / "out" / "results.csv")
    assert texts[:4] == texts[4:] and served["clean_wer"] == local["clean_wer"] and float(local["clean_wer"]) < 0.3
