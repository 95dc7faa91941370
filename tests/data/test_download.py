import functools
import hashlib
import http.server
import io
import tarfile
import threading

import pytest

from asr_sr_bench.data import download
from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.errors import UserError

MEMBERS = {"LibriSpeech/SPEAKERS.TXT": b"84 | F | dev-clean\n", "LibriSpeech/dev-clean/84/1/84-1-0000.flac": b"x"}


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    """Downloads from a loopback server that serves `tmp_path`/served into `tmp_path`/data."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        mirror = f"http://127.0.0.1:{server.server_port}"
        yield lambda subset="dev-clean": download.download_librispeech(subset, tmp_path / "data", mirror)
        server.shutdown()


def publish(tmp_path, monkeypatch, members):
    archive = tmp_path / "served/dev-clean.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    monkeypatch.setitem(download._SHA256, "dev-clean", hashlib.sha256(archive.read_bytes()).hexdigest())
    return archive


def test_a_subset_is_fetched_once_with_progress(tmp_path, monkeypatch, capsys, fetch):
    archive = publish(tmp_path, monkeypatch, MEMBERS)
    assert [(item.id, item.gender) for item in read_corpus(fetch())] == [("84-1-0000", "F")]
    assert "100%" in capsys.readouterr().err
    assert not list((tmp_path / "data").rglob("*.tar.gz"))
    archive.unlink()
    assert fetch() == tmp_path / "data/LibriSpeech/dev-clean"


def test_a_damaged_download_is_refused_and_the_next_try_works(tmp_path, monkeypatch, fetch):
    archive = publish(tmp_path, monkeypatch, MEMBERS)
    whole = archive.read_bytes()
    archive.write_bytes(whole[:-1])
    with pytest.raises(UserError, match="wrong checksum"):
        fetch()
    archive.write_bytes(whole)
    assert len(read_corpus(fetch())) == 1


def test_an_archive_cannot_write_outside_its_folder(tmp_path, monkeypatch, fetch):
    publish(tmp_path, monkeypatch, MEMBERS | {"../../stray": b"x"})
    with pytest.raises(UserError, match="unpacked safely"):
        fetch()
    assert not list(tmp_path.rglob("stray"))
    assert not (tmp_path / "data/LibriSpeech/dev-clean").exists()


@pytest.mark.parametrize(("subset", "message"), [("dev-other", "cannot be downloaded"), ("dev", "no subset")])
def test_failures_are_explained(fetch, subset, message):
    with pytest.raises(UserError, match=message):
        fetch(subset)
