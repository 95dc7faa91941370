"""Content words, and SetOverlap: the share of a sentence's meaning that a transcript keeps."""

from functools import lru_cache
from itertools import pairwise

from asr_sr_bench.metrics.text import normalise

_FUNCTION_WORDS = """
    a an the this that these those each all any both few more most other some such same own no nor not only
    i me my mine myself we us our ours ourselves you your yours yourself yourselves
    he him his himself she her hers herself it its itself they them their theirs themselves
    what which who whom whose when where why how here there then now once again further just so too very than
    am is are was were be been being have has had having do does did doing
    can could will would shall should may might must
    and but or if because as until while
    of at by for with about against between into through during before after above below to from
    up down in out on off over under
"""
_NEGATED = (
    "ain aren can couldn didn doesn don hadn hasn haven isn mightn mustn needn shan shouldn wasn weren won wouldn"
)
_STOP_WORDS = {*_FUNCTION_WORDS.split(), *(stem + end for stem in _NEGATED.split() for end in ("'t", "t"))}
_CLITICS = ("s", "d", "m", "ll", "re", "ve")


def spoken_words(text: str) -> list[str]:
    """The normalised words, without endings such as 's and 'll."""
    split = ((word, *word.rpartition("'")) for word in normalise(text).split())
    return [stem if stem and ending in _CLITICS else word for word, stem, _, ending in split]


@lru_cache(maxsize=2**16)
def content_lemma(word: str) -> str | None:
    """The first of a spoken word's adjective, verb, noun and adverb lemmas to differ from it. None for a stop word."""
    if word in _STOP_WORDS:
        return None
    import lemminflect

    lemmas = lemminflect.getAllLemmas(word)
    found = (lemmas[part][0] for part in ("ADJ", "VERB", "NOUN", "ADV") if part in lemmas)
    return next((lemma for lemma in found if lemma != word), word)


def content_words(text: str) -> frozenset[str]:
    """The lemmas of all but the stop words."""
    return frozenset(filter(None, map(content_lemma, spoken_words(text))))


def lost_words(sentence: str, transcript: str) -> frozenset[str]:
    """The sentence's content words that the transcript lacks. Spacing loses none: "back ground" has "background"."""
    said, heard = spoken_words(sentence), spoken_words(transcript)
    joined = {first + second for first, second in pairwise(heard)}.intersection(said)
    parted = {word for pair in pairwise(said) if "".join(pair) in heard for word in pair}
    return content_words(sentence).difference(map(content_lemma, {*heard, *joined, *parted}))


def set_overlap(sentence: str, transcript: str) -> float:
    """The share of the sentence's content words that are kept; 0 for an empty transcript. It must have some."""
    count = len(content_words(sentence))
    return (count - len(lost_words(sentence, transcript))) / count
