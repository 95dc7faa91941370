"""One language for a run, however it is written, and in the form that each model wants."""

import pytest
from transformers.models.whisper.tokenization_whisper import LANGUAGES

from asr_sr_bench.checkpoints.fine_tuned import FineTuned
from asr_sr_bench.commands.main import bench
from asr_sr_bench.common.languages import language_code, names_for, whisper_code
from asr_sr_bench.errors import UserError
from asr_sr_bench.models.whisper import Whisper
from asr_sr_bench.options.specs import ModelSpec
from asr_sr_bench.plugins.components import Given, specs
from asr_sr_bench.session.models import in_language, load_model, stated_language
from tests.offsets import QUIET, table
from tests.tiny_recognisers import tiny_ctc, tiny_whisper
from tests.toys import noise


def test_each_of_whispers_languages_is_found_by_its_code_and_by_its_name():
    assert [code for code in LANGUAGES if whisper_code(code) != code] == []
    assert [name for code, name in LANGUAGES.items() if whisper_code(name) != code] == []


@pytest.mark.parametrize(
    "written, whispers, adapter",
    [
        ("French", "fr", "fra"),
        ("fre", "fr", "fra"),
        ("Deutsch", "de", "deu"),
        ("nb-NO", "no", "nob"),
        ("zh-Hant", "zh", "cmn-script_simplified"),
        ("zh-yue", "yue", "yue-script_traditional"),
        ("fil_ph", "tl", "tgl"),
        ("sw", "sw", "swh"),
    ],
)
def test_whisper_and_mms_each_get_their_own_form(written, whispers, adapter):
    adapters = ["fra", "deu", "nob", "nno", "dan", "cmn-script_simplified", "yue-script_traditional", "tgl", "swh", "?"]
    assert whisper_code(written) == whispers and names_for(written, adapters) == [adapter]


@pytest.mark.parametrize("written", ["auto", "und", "N/A", "xx", "Frnch", ""])
def test_what_is_no_language_is_refused_by_name(written):
    with pytest.raises(UserError, match=f'"{written}" is not a language'):
        language_code(written)


def model(kind, **params):
    return ModelSpec(kind, specs("model", kind, params)[0], False)


def test_a_language_that_one_model_was_given_is_that_of_all():
    server = model("endpoint", fields="language=de")
    assert stated_language([server, model("whisper"), model("wav2vec2", language="deu")]) == "de"
    assert stated_language([model("whisper")]) is None
    with pytest.raises(UserError, match="endpoint: de, whisper: fr"):
        stated_language([server, model("whisper", language="French")])


@pytest.mark.parametrize("language, code", [(None, "en"), ("nb", "no")])
def test_a_program_is_told_the_language(language, code):
    loaded = load_model(in_language(model("command", command="sh -c 'echo $0' {language}"), language))
    assert loaded.model.transcribe(noise(2000)) == [code]


def test_a_fine_tuned_folder_is_told_the_runs_language_and_an_object_for_another_is_refused(tmp_path):
    english = Whisper(tiny_whisper(tmp_path / "whisper", seconds=2))
    FineTuned(type="whisper", params={"language": "en"}, seen={}, sketches={}).save(tmp_path / "tuned", english.save)
    loaded = load_model(in_language(ModelSpec(str(tmp_path / "tuned"), None, False), "de"))
    assert loaded.spec.params["language"] == "de"
    with pytest.raises(UserError, match=r"made for English \(en\), but the run is in German \(de\)"):
        in_language(model("mine", type=Given.of(english)), "de")


def run(voices, folder, column, *options):
    (folder / "list.csv").write_text(f"path,text,language\n{next(voices.rglob('*.wav'))},ja,{column}\n")
    common = [f"data.root={folder / 'list.csv'}", f"out={folder / 'out'}", "attacks=none", "save_report=false", *QUIET]
    return bench([*common, *options])


def test_a_german_corpus_runs_on_a_model_without_adapters(voices, tmp_path):
    assert (
        run(voices, tmp_path, "German", "models=wav2vec2", f"model.wav2vec2.source={tiny_ctc(tmp_path / 'ctc')}") == 0
    )
    assert table(tmp_path / "out" / "results.csv")[0]["errors"] == "0"


@pytest.mark.parametrize(
    "column, options, message",
    [
        ("deu", [], "English only, not German (de)"),
        ("", ["language=no"], "English only, not Norwegian (no)"),
        ("n/a yet", [], '"n/a yet", which names none'),
    ],
)
def test_a_language_that_cannot_be_followed_stops_the_run(voices, tmp_path, capsys, column, options, message):
    assert run(voices, tmp_path, column, "models=pocketsphinx", *options) == 2
    assert message in capsys.readouterr().err
