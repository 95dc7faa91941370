import fcntl
import shlex
import sys
import zlib

import pytest

from asr_sr_bench.errors import UserError
from asr_sr_bench.models.base import RecogniserError
from asr_sr_bench.models.command import Command
from tests.toys import noise


def program(folder, code, arguments="", **options):
    script = folder / "my recogniser.py"
    script.write_text(f"import os, sys, time\n{code}")
    return Command(f"{shlex.join([sys.executable, '-S', str(script)])} {arguments}", **options)


@pytest.mark.parametrize("arguments", ["", "--in={audio} last"])
def test_the_program_gets_each_clip_as_a_16_bit_file_without_padding(tmp_path, arguments):
    code = """import wave, zlib
file = wave.open(sys.argv[1].removeprefix("--in="))
print(file.getframerate(), file.getnchannels(), len(sys.argv))
print(zlib.crc32(file.readframes(10**6)))"""
    audio = noise(2000, 3000)
    sums = [zlib.crc32((row * 32768).short().numpy().tobytes()) for row in audio.rows()]
    assert program(tmp_path, code, arguments).transcribe(audio) == [f"16000 1 {2 + bool(arguments)} {s}" for s in sums]


def test_output_in_utf_8_is_read_and_any_other_is_an_error(tmp_path):
    code, audio = "sys.stdout.buffer.write('sch\\xf6n'.encode(sys.argv[1]))", noise(2000)
    assert program(tmp_path, code, "utf-8-sig").transcribe(audio) == ["schön"]
    with pytest.raises(RecogniserError, match=r"0xf6 on .*not UTF-8"):
        program(tmp_path, code, "latin-1").transcribe(audio)


def test_no_shell_reads_the_arguments(tmp_path):
    assert program(tmp_path, "print(*sys.argv[1:-1])", "$HOME * ; é").transcribe(noise(2000)) == ["$HOME * ; é"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print('half'); sys.exit('no model')", "status 1 on 0: no model"),
        ("os.kill(os.getpid(), 9)", "killed by signal 9"),
    ],
)
def test_a_crash_is_an_error_and_no_transcript(tmp_path, code, message):
    with pytest.raises(RecogniserError, match=message):
        program(tmp_path, code).transcribe(noise(2000))


@pytest.mark.parametrize("code", ["print()", "print(' '); print('no speech', file=sys.stderr)", "pass"])
def test_an_empty_answer_with_status_0_is_an_empty_transcript(tmp_path, code):
    assert program(tmp_path, code).transcribe(noise(2000)) == [""]


def test_a_secret_is_read_from_the_environment_when_the_program_starts(tmp_path, monkeypatch):
    code = "print(*(word[::-1] for word in sys.argv[1:-1]), sep='|')"
    model, seen = program(tmp_path, code, "'Bearer $SPEECH_KEY' $HOME $1"), set()
    for secret in ("first-1", "it's a $HOME {audio}"):
        monkeypatch.setenv("SPEECH_KEY", secret)
        assert model.transcribe(noise(2000)) == [f"Bearer {secret}"[::-1] + "|EMOH$|1$"]
        seen.add(model.fingerprint())
    assert len(seen) == 1


def test_a_shell_script_reads_its_own_variables(monkeypatch):
    monkeypatch.setenv("SPEECH_KEY", 'a"; echo b')
    model = Command("""sh -c 'printf %s "$SPEECH_KEY" | wc -c; basename $1' sh {audio}""")
    assert model.transcribe(noise(2000)) == ["10 audio.wav"]


def test_a_failure_names_a_secret_that_is_not_set(tmp_path, monkeypatch):
    monkeypatch.delenv("SPEECH_KEY", raising=False)
    with pytest.raises(RecogniserError, match=r"refused \(\$SPEECH_KEY is not set\)"):
        program(tmp_path, "sys.exit('refused')", "--key $SPEECH_KEY").transcribe(noise(2000))


@pytest.mark.parametrize("given", ["$SPEECH_KEY", "Zq81xFAKE-typed"])
def test_a_secret_that_the_program_prints_is_masked_even_where_its_complaint_is_cut(tmp_path, monkeypatch, given):
    monkeypatch.setenv("SPEECH_KEY", "Yw72vFAKE-read")
    assert program(tmp_path, "print('bad', sys.argv[2])", f"--token {given}").transcribe(noise(2000)) == ["bad ***"]
    with pytest.raises(RecogniserError, match=r"on 0: \*\*\* x{290}$"):
        program(tmp_path, "sys.exit(sys.argv[2] + ' ' + 'x' * 290)", f"--token {given}").transcribe(noise(2000))


def test_a_word_that_is_also_a_password_stays_in_the_transcript(tmp_path, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "swordfish")
    assert program(tmp_path, "print('a swordfish, key: 12ab')").transcribe(noise(2000)) == ["a swordfish, key: 12ab"]


def test_a_hang_is_an_error_and_its_children_are_killed(tmp_path):
    lock = tmp_path / "lock"
    code = """import fcntl
file = open(sys.argv[1], "w")
fcntl.flock(file, fcntl.LOCK_EX)
if os.fork() == 0:
    time.sleep(20)
    print("survived", file=file, flush=True)
time.sleep(20)"""
    with pytest.raises(RecogniserError, match="no answer within 2 s"):
        program(tmp_path, code, shlex.quote(str(lock)), timeout=2).transcribe(noise(2000))
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # free once parent and child are both gone
        assert file.read() == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "empty"),
        ({"command": "./no-such-recogniser"}, "not found"),
        ({"command": "echo 'open"}, "quotes"),
        ({"command": "echo", "timeout": 0}, "positive"),
    ],
)
def test_a_bad_command_is_refused_before_any_work(options, message):
    with pytest.raises(UserError, match=message):
        Command(**options)


def test_the_fingerprint_follows_the_program_its_arguments_and_their_files(tmp_path):
    script, weights = tmp_path / "run", tmp_path / "weights"
    script.touch(0o755)
    weights.touch()
    command = shlex.join([str(script), f"--model={weights}", "x" * 300])
    seen = [Command(command).fingerprint(), Command(f"{command} --beam").fingerprint()]
    assert Command(command, timeout=5).fingerprint() == seen[0]
    for file in (script, weights):
        file.write_text("changed")
        seen.append(Command(command).fingerprint())
    assert len(set(seen)) == 4
