import csv
import io
import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError

CLEAN = 'path,speaker,text,split\nx/a 1.wav,007,"it\'s me, José",train\nb.wav,NA,two,test\n'
ROWS = CLEAN.partition("\n")[2]


def read(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_corpus(folder / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.csv", CLEAN),
        ("m.CSV", CLEAN.replace("\n", "\r\n").rstrip().encode("utf-8-sig")),
        ("m.csv", CLEAN.replace("'", "’").replace("x/", "x\\").encode("utf-16")),
        ("m.csv", "Audio,,,\nRecorded in May\n\n File Path , SPEAKER,Transcript,Split,\n,,,\n" + ROWS + "\n,,,\n"),
        ("m.csv", "sep=;\npath;speaker;text;split\nx/a 1.wav;007;it's me, José;Train\nb.wav;NA;two;TEST\n"),
        ("m.txt", 'split\tpath\tspeaker\ttext\ntrain\tx/a 1.wav\t007\t"it\'s me, José"\ntest\tb.wav\tNA\ttwo'),
        (
            "m.jsonl",
            '{"audio_filepath": "x/a 1.wav", "speaker": "007", "text": "it\'s me, José", "split": "train"}\n\n'
            '{"path": "b.wav", "Speaker": "NA", "text": "two", "split": "test", "duration": 1.5, "role": null}',
        ),
    ],
)
def test_every_way_of_saving_a_manifest_gives_the_same_corpus(tmp_path, name, content):
    assert [replace(utterance, columns=()) for utterance in read(tmp_path, name, content)] == [
        Utterance("b", tmp_path / "b.wav", "NA", "two", split="test"),
        Utterance("x/a 1", tmp_path / "x/a 1.wav", "007", "it's me, José", split="train"),
    ]


def test_optional_columns(tmp_path):
    found = read(tmp_path, "m.csv", "id,path,speaker,role,session,gender,split\nu1,a.wav,s,Impostor,02,female,dev")
    assert [replace(found[0], columns=())] == [
        Utterance("u1", tmp_path / "a.wav", "s", None, "02", "F", "validation", "imposter")
    ]


def test_bare_quotes_in_a_tsv_file_do_not_swallow_rows(tmp_path):
    found = read(tmp_path, "m.tsv", 'path\ttext\na.wav\t"Go on\nb.wav\t"No," he said\nc.wav\tstop"\n')
    assert [item.text for item in found] == ['"Go on', '"No," he said', 'stop"']


@pytest.mark.parametrize("delimiter", "|\t")
@pytest.mark.parametrize("suffix", [".wav", ""])
def test_a_quotation_over_several_rows_leaves_them_apart(tmp_path, delimiter, suffix):
    texts = ['"Go on,', "he said,", 'and stop."', "Fine."]
    rows = "".join(f"{number}{suffix}{delimiter}{text}\n" for number, text in enumerate(texts))
    assert [item.text for item in read(tmp_path, "m.csv", f"path{delimiter}text\n{rows}")] == texts


def test_bare_quotes_do_not_join_the_cells_of_a_row(tmp_path):
    (found,) = read(tmp_path, "m.csv", 'path|text|normalised\na.wav|"Go on|go on"\n')
    assert found.text == '"Go on'


@pytest.mark.parametrize("delimiter", ",;|\t")
def test_a_line_break_in_a_spreadsheets_cell_is_a_space(tmp_path, caplog, delimiter):
    content = f'path{delimiter}text\na.wav{delimiter}"One,\ntwo, three"\nb.wav{delimiter}four\n'
    assert [item.text for item in read(tmp_path, "m.csv", content)] == ["One, two, three", "four"]
    assert "the first at line 2" in caplog.text


def test_times_that_all_have_a_comma_have_a_decimal_comma(tmp_path):
    (found,) = read(tmp_path, "m.csv", "path;start;end\na.wav;1,250;3,500\n")
    assert (found.excerpt.start, found.excerpt.end) == (1.25, 3.5)


def test_a_speaker_is_one_however_their_accents_are_composed(tmp_path):
    found = read(tmp_path, "m.csv", "path,speaker\na.wav,Zo\u00eb\nb.wav,Zoe\u0308\n")
    assert {utterance.speaker for utterance in found} == {"Zo\u00eb"}


def test_ids_do_not_depend_on_where_the_audio_lies(tmp_path):
    found = read(tmp_path, "m.csv", "path\n/mnt/corpus/ann/1.wav\n/mnt/corpus/bob/1.wav\n")
    assert [item.id for item in found] == ["ann/1", "bob/1"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.csv", "a.wav,007\n", 'no header row with a "path" column'),
        ("m.csv", "path,text\n", "lists no audio"),
        ("m.csv", "path,text\na.wav,one, two\n", "line 2: 3 cells, but the header has 2"),
        ("m.csv", "path,speaker,text\na.wav,hello\n", "line 2: 2 cells"),
        ("m.csv", 'path,text\na.wav,ok\nb.wav,"open\nc.wav,x\n', "line 3: a double quote"),
        ("m.csv", 'path,text\na.wav,"open\nb.wav,on\nc.wav,shut"\n', "line 2: a double quote"),
        ("m.csv", "path\na.wav\npath,text\nb.wav,hi\n", "line 2: a row lies above the header"),
        ("m.csv", "path,speaker\na.wav,ann\nb.wav,#N/A\n", "line 3: the speaker is #N/A"),
        ("m.jsonl", '{"path": "a.wav", "path": "b.wav"}', 'two columns are named "path"'),
        ("m.csv", 'path,start,end\na.wav,2,4\nb.wav,"1,200","1,204"\n', 'line 3: the time "1,200" may be 1200 or'),
        ("m.csv", "path,start,end\na.wav,,4\n", "line 2: the start is empty"),
        ("m.csv", "path,channel\na.wav,1\nb.wav,n/a\n", 'line 3: the channel is "n/a"'),
        ("m.csv", "path,speaker\na.wav,ann\nb.wav,Ann\n", 'line 3: the speaker is "Ann", and an earlier row has "ann"'),
        ("m.csv", "path,text\n,hello\n", "line 2: no path"),
        ("m.csv", "path,speaker\na.wav,x\nb.wav,\n", "line 3: the speaker is empty"),
        ("m.csv", "path,split\na.wav,tset\n", 'the split is "tset"'),
        ("m.csv", "path,text,Text\na.wav,x,y\n", 'two columns are named "text"'),
        ("m.csv", "path\na.wav\n./a.wav\n", r"a\.wav twice"),
        ("m.csv", "id,path\n1,a.wav\n1,b.wav\n", 'both have the id "1"'),
        ("m.csv", "id,path\n../x,a.wav\n", "line 2: the id"),
        ("m.jsonl", '{"path": "a.wav"}\n{"path": ', "line 2 is not JSON"),
        ("m.jsonl", '{"path": ["a.wav"]}', "must be text"),
        ("m.jsonl", '{"path": "a.wav", "offset": "soon"}', "Give seconds"),
        ("m.xlsx", b"PK\3\4", "workbook"),
    ],
)
def test_a_bad_manifest_gets_a_message_that_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)


CELL = st.text("ab07é声,;|\"' ", min_size=1).map(lambda cell: " ".join(cell.split())).filter(bool)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=5), st.sampled_from([",", ";", "\t", "|", "json"]))
def test_what_the_standard_writers_write_reads_back(tmp_path_factory, cells, form):
    rows = [{"path": f"{n}.wav", "speaker": speaker, "text": text} for n, (speaker, text) in enumerate(cells)]
    if form == "json":
        name, content = "m.jsonl", "\n".join(map(json.dumps, rows))
    else:
        writer = csv.DictWriter(table := io.StringIO(), list(rows[0]), delimiter=form)
        writer.writeheader()
        writer.writerows(rows)
        name, content = "m.csv", table.getvalue()
    assert [(item.speaker, item.text) for item in read(tmp_path_factory.getbasetemp(), name, content)] == cells
