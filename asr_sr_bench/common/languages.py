"""The names of languages: one code for a run, however it was written, and the form of it that a model wants."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

import langcodes

from asr_sr_bench.errors import UserError

ENGLISH = "en"

_WHISPERS_OWN = {"nb": "no", "fil": "tl", "jv": "jw"}
"""Where Whisper, and with it OpenAI's protocol, departs from the standard codes."""


def language_code(written: str) -> str:
    """The shortest standard code of a language that is given by any code or name, without its region and script.

    >>> [language_code(written) for written in ("en-US", "English.", "ｄｅ", "French", "fra", "nb-NO", "zh-Hant")]
    ['en', 'en', 'de', 'fr', 'fr', 'nb', 'zh']
    """
    code = known_language(written)
    if code is None:
        raise UserError(f'"{written}" is not a language. Set language= to a code or a name, such as de, deu or German.')
    return code


@cache
def known_language(written: str) -> str | None:
    """As `language_code`, or None for what names no language.

    >>> known_language("<|jw|>"), known_language("srp-script_latin"), known_language("auto")
    ('jv', 'sr', None)
    """
    text = unicodedata.normalize("NFKC", written).lower().strip().strip("<|>.")
    tags = filter(langcodes.tag_is_valid, (text, re.split("[-_]", text)[0]))
    try:
        tag = next(tags, None)
        language = langcodes.get(tag) if tag else langcodes.find(text)
    except LookupError:
        return None
    return language.prefer_macrolanguage().language


def whisper_code(written: str) -> str:
    """The code that Whisper, and a server or program built on it, takes for a language.

    >>> [whisper_code(written) for written in ("German", "nb-NO", "cmn")]
    ['de', 'no', 'zh']
    """
    code = language_code(written)
    return _WHISPERS_OWN.get(code, code)


def names_for(language: str, offered: Iterable[str]) -> list[str]:
    """Those of a model's own names that stand for a language.

    >>> names_for("no", ["nob", "nno"]), names_for("Serbian", ["eng", "srp-script_cyrillic", "srp-script_latin"])
    (['nob'], ['srp-script_cyrillic', 'srp-script_latin'])
    """
    wanted = whisper_code(language)
    return [name for name in offered if known_language(name) and whisper_code(name) == wanted]


def described(language: str) -> str:
    """A language's name and code, for a message.

    >>> described("deu")
    'German (de)'
    """
    code = language_code(language)
    return f"{langcodes.get(code).display_name()} ({code})"
