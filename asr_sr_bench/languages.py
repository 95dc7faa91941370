"""The names of languages."""

import re
import unicodedata

ENGLISH = "en"


def language_code(written: str) -> str:
    """Without its region.

    >>> [language_code(written) for written in ("en-US", "English.", "ｄｅ")]
    ['en', 'en', 'de']
    """
    code = re.split(r"[\W_]", unicodedata.normalize("NFKC", written).strip().lower())[0]
    return ENGLISH if code in ("eng", "english") else code
