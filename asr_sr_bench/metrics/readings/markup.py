"""What corpora and recognisers write that is not speech."""

import re
from collections.abc import Sequence
from functools import lru_cache

from asr_sr_bench.common.languages import ENGLISH
from asr_sr_bench.metrics.readings.characters import plain_phrases
from asr_sr_bench.metrics.readings.english import english_phrases, with_numbers_apart
from asr_sr_bench.metrics.readings.phrases import Phrase, Reading, phrase_of

_UNSCORED = re.compile(r"\s*ignore[_ ]time[_ ]segment[_ ]in[_ ]scoring\s*", re.IGNORECASE)
# A tag in angle brackets begins with no amount, or "<5 and >3" would be one.
_TAG = re.compile(r"<[^<>\d\s=.$£€+-][^<>]{0,39}>|\[[^\[\]]{1,40}\]|\{[^{}/]{1,40}\}|\+\+\w+\+\+")
_HESITATION = r"\(%[a-z]+\)|(?<!\S)%(?:hesitation|bcack|bcnack)\b"
_SOUND = r"blank|no|audio|speech|nospeech|silence|silent|sil|pause|inaudible|static|(?:[a-z]+ )?(?:music|noise)|playing"
_SOUND += r"|applause|laughter|laughs|laughing|coughs?|coughing|sighs?|breath|breathing|beep"
_SOUNDS = rf"[ _|]*(?!no\W*[\])>*])(?:(?:{_SOUND})[ _|]*){{1,4}}"
_NO_SPEECH = rf"\[{_SOUNDS}\]|\({_SOUNDS}\)|<{_SOUNDS}>|\*{_SOUNDS}\*"
_IN_TRANSCRIPTS = re.compile(rf"({_NO_SPEECH}|{_HESITATION})", re.IGNORECASE)
_FRAGMENT = r"\([a-z']+-\)|\(-[a-z']+\)"
_PRONUNCIATION = r"(?<=[a-z])\([2-9]\)"
_ALTERNATIVES = r"\{[^{}]*/[^{}]*\}"
_IN_REFERENCES = re.compile(rf"({_ALTERNATIVES}|{_HESITATION}|{_FRAGMENT}|{_PRONUNCIATION})", re.IGNORECASE)


def is_unscored(text: str) -> bool:
    """Whether a corpus marks the segment with this reference as not to be scored."""
    return bool(_UNSCORED.fullmatch(text))


def has_markup(text: str) -> bool:
    """Whether anything in a reference or a transcript may be markup."""
    return any(pattern.search(text) for pattern in (_TAG, _IN_REFERENCES, _IN_TRANSCRIPTS))


def phrases_in(text: str, language: str, is_reference: bool = False) -> list[Phrase]:
    """The phrases of a text that is taken to have no markup."""
    return english_phrases(text, is_reference) if language == ENGLISH else plain_phrases(text, language)


@lru_cache(maxsize=1024)
def reference_phrases(reference: str, language: str) -> Sequence[Phrase]:
    """A reference's phrases. Its tags, such as [noise] or <COMMA>, are no words, and sclite's markup is followed."""
    return _marked_up(_TAG.sub(" ", reference), _IN_REFERENCES, language, is_reference=True)


def transcript_phrases(transcript: str, reference: str, language: str) -> list[Phrase]:
    """A transcript's phrases. The reference's tags are no words, and a mark such as [BLANK_AUDIO] need not be."""
    tags = {tag.casefold() for tag in _TAG.findall(reference)}
    untagged = _TAG.sub(lambda tag: " " if tag[0].casefold() in tags else tag[0], transcript)
    return _marked_up(untagged, _IN_TRANSCRIPTS, language, is_reference=False)


def _marked_up(text: str, markup: re.Pattern[str], language: str, is_reference: bool) -> list[Phrase]:
    phrases = []
    for place, part in enumerate(markup.split(text)):
        if place % 2 == 0:
            phrases += phrases_in(part, language, is_reference)
        elif part.startswith("{"):
            phrases.append(_one_of(part.strip("{}").replace("@", "").split("/"), language))
        else:
            phrases.append(_one_of(["", part], language))
    return with_numbers_apart(phrases)


def _one_of(texts: list[str], language: str) -> Phrase:
    """One phrase that may be said as any of these texts, and is written as the first."""
    choices = [phrases_in(text, language) for text in texts]
    written = " ".join(phrase.written for phrase in choices[0] if phrase.written)
    return phrase_of(written, (words for phrases in choices for words in _readings(phrases)))


def _readings(phrases: list[Phrase]) -> list[Reading]:
    """The readings in which at most one phrase departs from its first reading, so that they stay few."""
    first = [phrase.readings[0] for phrase in phrases]
    varied = [first]
    for place, phrase in enumerate(phrases):
        varied += [[*first[:place], words, *first[place + 1 :]] for words in phrase.readings[1:]]
    return [tuple(word for words in each for word in words) for each in varied]
