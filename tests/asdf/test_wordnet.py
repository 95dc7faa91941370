import functools
import hashlib
import http.server
import tarfile
import threading

import pytest

from asr_sr_bench.asdf import wordnet
from asr_sr_bench.errors import UserError

NIGHT = '15167027 28 n 02 night 0 dark(p) 0 000 | the time after sunset; "it rained all night"; "a dark night"\n'


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """Served on loopback to a machine without `wn`."""
    (tmp_path / "dict").mkdir()
    for name in ("noun", "verb", "adj", "adv"):
        (tmp_path / f"dict/data.{name}").write_text(NIGHT if name == "noun" else "  1 a licence\n")
    with tarfile.open(path := tmp_path / "db.tar.gz", "w:gz") as tar:
        tar.add(tmp_path / "dict", "dict")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: [])
    monkeypatch.setattr(wordnet, "_SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(wordnet, "_URL", f"http://127.0.0.1:{server.server_port}/{path.name}")
        yield path
        server.shutdown()


def test_without_the_package_the_files_are_fetched_once(archive):
    expected = [(["night", "dark"], "it rained all night"), (["night", "dark"], "a dark night")]
    assert list(wordnet.examples()) == expected
    archive.unlink()
    assert list(wordnet.examples()) == expected


@pytest.mark.parametrize("spoil", [lambda path: path.unlink(), lambda path: path.write_text("a login page")])
def test_a_failed_download_names_the_other_ways(archive, spoil):
    spoil(archive)
    with pytest.raises(UserError, match=r"\[wordnet\].*asdf.examples=FILE"):
        list(wordnet.examples())
