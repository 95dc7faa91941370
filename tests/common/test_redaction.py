import pytest

from asr_sr_bench.common.redaction import hiding, masked

SECRET = "Zq81xFAKE"


@pytest.mark.parametrize(
    "text",
    [
        "curl -H 'Authorization: Bearer @@' {audio}",
        'curl -H "authorization: Token @@"',
        "curl -H Authorization:@@ -d x",
        "curl -H 'Ocp-Apim-Subscription-Key: @@' -H 'xi-api-key: @@'",
        "sent Bearer @@ and Basic @@",
        "curl -u me:@@ --user 'apikey:@@'",
        "./hear --api-key @@ --token=@@ --password '@@' --key \"@@\" {audio}",
        "env DEEPGRAM_KEY=@@ ./hear",
        "model.mine.token=@@",
        "model.mine.command=./hear --key=@@",
        "https://me:@@@localhost/v1",
        "https://localhost/v1?language=en&key=@@&sig=@@&n=1",
        '{"access_token": "@@", "n": 1}',
        '"{\\"apiKey\\": \\"@@\\"}"',
        "Command '['./hear', '--token', '@@']' failed",
        "Client(api_key='@@')",
    ],
)
def test_a_secret_is_masked_and_the_rest_stays(text):
    expected = text.replace("@@", "***")
    assert masked(text.replace("@@", SECRET)) == masked(expected) == expected


@pytest.mark.parametrize("key", ["sk-FAKE", "sk-proj-" + "a1" * 12, "hf_" + "aB" * 17, "AKIA" + "F" * 16])
def test_a_key_with_a_well_known_prefix_needs_no_name(key):
    assert masked(f"refused {key} twice") == "refused *** twice"


@pytest.mark.parametrize(
    "text",
    [
        "THE BEARER OF BAD NEWS HAD BASIC TRAINING",
        "The secret: keep calm. A token: this key. The password is long. Basic arithmetic, a standard-bearer fell.",
        "/data/sk-SK/task-1234567890123456789012/hf_models/key/19-198-0001.flac",
        "./hear --language sk-SK --max-tokens 448 --tokenizer bpe500 --output-key text {audio}",
        "curl -H 'Authorization: Bearer $API_KEY' -u me:$PASSWORD --token $HF_TOKEN",
        "sorted(rows, key=len)",
        "KeyError: 'weights'. Missing key: classifier",
        "https://localhost:8000/v1?language=en ssh://git@localhost/x",
        "use_auth_token=true key_env=MY_KEY",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert masked(text) == text


def test_data_is_masked_by_its_names_and_keeps_its_shape():
    plain = {"model.m.key_env": "MY_KEY", "blank_token": "<pad>", "output_key": "logits", "key": 3, "ca_key": __file__}
    given = plain | {"model.m.api_key": "swordfish", "m": {"password": ["a b", None], "url": f"x?token={SECRET}"}}
    assert masked(given) == plain | {"model.m.api_key": "***", "m": {"password": ["***", None], "url": "x?token=***"}}


def test_the_value_of_a_secret_variable_is_masked_anywhere(monkeypatch):
    monkeypatch.setenv("SPEECH_KEY", SECRET)
    monkeypatch.setenv("SPEECH_REGION", "westeurope")
    assert masked(f"{SECRET} is unknown in westeurope") == "*** is unknown in westeurope"


def test_a_secret_is_known_by_its_value_only_while_it_is_hidden():
    with hiding({"command": f"./hear --token {SECRET}"}):
        assert masked(f"{SECRET} has expired") == "*** has expired"
    assert masked(SECRET) == SECRET
