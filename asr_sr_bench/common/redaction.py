"""Keeping what looks like a secret out of files, logs and messages."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

MASK = "***"

_ENDINGS = "key|token|secret|password|passwd|passphrase|credentials?|authorization"
_SECRET_VARIABLE = re.compile(rf"(?:{_ENDINGS}|_auth|_pass)(?:_?\d+)?$", re.IGNORECASE)
_SECRET_NAME = re.compile(rf"(?:{_ENDINGS}|(?<![a-z])(?:auth|cookie|signature|sig))$", re.IGNORECASE)
# Names such as `output_key` and `blank_token` are as often innocent, so they hide no plain word. These always do.
_SURELY_SECRET_NAME = re.compile(
    r"(?:(?:api|access|auth|secret|private|subscription|hf)[-_]?(?:key|token)|^(?:--?|[?&])key|(?<![\w-])-*token"
    r"|secret|pass(?:word|wd|phrase)|credentials?|authorization)$",
    re.IGNORECASE,
)
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z_]{1,20}[.:!?)]*|<\S*>|\[\w*\]|\W*")
_NO_SECRET = re.compile(r"(?i:true|false|null|none)|[\d.]{0,5}|\*+|(?:\w+ )?\\?\$[{(]?\w+[})]?|\$\(.*|\{\w*\}")

_SCHEME = r"(?:(?i:bearer|basic|token|key|apikey) +)?"
_VALUE = r"""(?P<quote>\\?["'])?""" + _SCHEME + r"""(?P<secret>(?(quote)[^"'\\\n]+|[^\s"'\\&,;]+))"""
_NAME = rf"[\w-]{{0,60}}?(?i:{_ENDINGS}|auth|cookie|signature|sig)"
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rf"""(?<![\w-])(?P<name>[?&]?{_NAME}|(?<=[?&])key)(?P<link>=|\\?["']?: *){_VALUE}""",
        rf"""(?<![\w-])(?P<name>--?{_NAME})(?P<link> +|["'], )(?!-){_VALUE}""",
        r"\b(?i:bearer) +(?P<secret>(?=[a-zA-Z]*[\d_.~+/-]\w|[a-zA-Z]{16})[\w.~+/=-]{6,})",
        r"\bBasic +(?P<secret>(?=[a-zA-Z]*[\d+/=]|[a-zA-Z]{16})[a-zA-Z\d+/=]{8,})",
        r"""://[^\s/:@"']*:(?P<secret>[^\s/"']+)@""",
        r"""://(?P<secret>[^\s/:@"']{16,})@""",
        r"""(?<![\w-])(?:-u|--user|--proxy-user)(?:[ =]|["'], )["']?[^\s:"']*:(?P<secret>(?!//)[^\s"']+)""",
        r"(?<![\w/.-])(?P<secret>(?:sk-(?=[\w-]{20}|[A-Z]{4})[\w-]+|(?:hf|gh[pousr]|gsk|[sr]k(?:_live|_test)?)_[a-zA-Z\d]{20,}"
        r"|(?:github_pat_|glpat-|xox[abprs]-|wandb_v1_|AIza|ya29\.)[\w-]{16,}|A[KS]IA[A-Z\d]{16}"
        r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*))",
    )
]
_hidden: list[set[str]] = []


def masked(value: Any) -> Any:
    """A copy of text or JSON-like data, with `***` in place of whatever looks like a secret.

    >>> masked({"command": "curl -H 'Authorization: Bearer abc123' {audio}", "api_key": "abc123", "steps": 10})
    {'command': "curl -H 'Authorization: Bearer ***' {audio}", 'api_key': '***', 'steps': 10}
    """
    return _masked(value, _known_secrets(), found=set())


def masked_transcript(text: str) -> str:
    """Masks only secrets that are known by their value and could not be a word, so no word heard is ever changed."""
    return _without([secret for secret in _known_secrets() if not secret.isalpha() or len(secret) >= 16], text)


@contextmanager
def hiding(value: Any) -> Iterator[None]:
    """Inside, the secrets in `value` are masked wherever they turn up, with no name beside them too.

    >>> with hiding("--token abc123"):
    ...     masked("abc123 has expired")
    '*** has expired'
    """
    found: set[str] = set()
    _masked(value, [], found)
    _hidden.append(found)
    try:
        yield
    finally:
        _hidden.remove(found)


def is_secret_variable(name: str) -> bool:
    """Whether an environment variable is named as secrets are, like API_KEY or HF_TOKEN."""
    return bool(_SECRET_VARIABLE.search(name))


def _known_secrets() -> list[str]:
    """Secrets known by value, the longest first, since one may hold another. Short ones would match plain words."""
    values = {os.environ[name].strip() for name in os.environ if is_secret_variable(name)}.union(*_hidden)
    long_enough = [value for value in values if len(value) >= (8 if value.isalpha() else 6)]
    return sorted((value for value in long_enough if not _is_harmless(value)), key=len, reverse=True)


def _without(secrets: list[str], text: str) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text


def _masked(value: Any, known: list[str], found: set[str], name: str = "") -> Any:
    """Masks the `known` secrets, and those that a name or a pattern gives away. The latter are added to `found`."""
    if isinstance(value, Mapping):
        return {key: _masked(item, known, found, str(key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_masked(item, known, found, name) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if not isinstance(value, str):
        return value
    if _is_secret(name, value):
        found.add(value)
        return MASK
    text = _without(known, value)
    for pattern in _PATTERNS:
        text = pattern.sub(partial(_masked_match, found), text)
    return text


def _masked_match(found: set[str], match: re.Match[str]) -> str:
    secret, name = match["secret"], match.groupdict().get("name")
    if name is None:
        is_secret = not _is_harmless(secret)
    else:
        is_prose = match["link"] == ": " and name.lower() in ("token", "secret") and _PLAIN_WORD.fullmatch(secret)
        is_secret = _is_secret(name, secret) and not is_prose
    if not is_secret:
        return match[0]
    found.add(secret)
    start, end = match.span("secret")
    return match.string[match.start() : start] + MASK + match.string[end : match.end()]


def _is_secret(name: str, value: str) -> bool:
    if not _SECRET_NAME.search(name) or _is_harmless(value):
        return False
    return bool(_SURELY_SECRET_NAME.search(name)) or not _PLAIN_WORD.fullmatch(value)


def _is_harmless(value: str) -> bool:
    """A switch, a small number, a reference to a variable, or the path of a file that holds the secret."""
    return bool(_NO_SECRET.fullmatch(value)) or os.path.exists(value)  # noqa: PTH110 (Path raises on a long name)
