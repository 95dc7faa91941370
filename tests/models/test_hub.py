import json

import pytest
from transformers import AutoConfig
from transformers.utils import logging

from asr_sr_bench.errors import UserError
from asr_sr_bench.models.ctc import CTC
from asr_sr_bench.models.formats.hub import fetching, pretrained
from tests.tiny_recognisers import tiny_ctc


def test_a_failed_download_is_a_short_error_that_names_the_model():
    with pytest.raises(UserError, match='"owner/name": no route') as raised, fetching("owner/name"):
        raise ConnectionError("no route\n" + "detail\n" * 50)
    assert "detail" not in str(raised.value)


def test_missing_folders_and_damaged_weights_are_user_errors(tmp_path):
    with pytest.raises(UserError, match="cannot load"):
        CTC(str(tmp_path / "absent"))
    source = tiny_ctc(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"half a file")
    with pytest.raises(UserError, match="cannot load"):
        CTC(source)


def test_code_in_a_model_folder_is_never_run(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(UserError, match="custom code"):
        pretrained(AutoConfig, str(tmp_path))
    assert not (tmp_path / "ran").exists()


def test_loading_is_quiet_and_leaves_the_logging_as_it_was(tmp_path, capfd):
    source, before = tiny_ctc(tmp_path), (logging.get_verbosity(), logging.is_progress_bar_enabled())
    capfd.readouterr()
    CTC(source)
    assert capfd.readouterr() == ("", "")
    assert (logging.get_verbosity(), logging.is_progress_bar_enabled()) == before
