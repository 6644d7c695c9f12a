"""Keeping other people's names off a trainee's page."""

import re
import unicodedata
from collections.abc import Collection

from surg.study.people import person_key

HIDDEN = "[name]"
_WORD = re.compile(r"[^\W_]+(?:-\d+)?")  # T-01 is one word
_FURTHER_PARTS = re.compile(rf"(?<={re.escape(HIDDEN)})[ '\u2019-]{re.escape(HIDDEN)}")
# Parts of names that name nobody.
_COMMON = {
    *("a", "i", "dr", "mr", "mrs", "ms", "prof", "the", "of", "de", "van", "von", "synthetic"),
    *("trainee", "student", "resident", "participant", "surgeon", "rater", "assessor", "examiner"),
}


class Others:
    """Finds people's names, or parts of them, however they are capitalised or accented."""

    def __init__(self, names: Collection[str]) -> None:
        self._keys = {key for name in names for key in _keys(name)}
        # Scripts without capitals may have no spaces between words, either.
        parts = {part for name in names for part in name.split()}
        self._unspaced = sorted(filter(_is_caseless, parts), key=len, reverse=True)

    def hide(self, text: str, own: str) -> str:
        """`text` without the names of anyone but `own`."""
        own_keys = _keys(own)
        keys = self._keys - own_keys

        def shown(word: re.Match[str]) -> str:
            is_ordinary = len(word[0]) < 3 and word[0].isalpha() and word[0].islower()  # he, an
            key = person_key(word[0])
            # As in "Bens knot".
            is_possessive = len(key) > 3 and key not in own_keys and key.removesuffix("s") in keys
            return HIDDEN if (key in keys and not is_ordinary) or is_possessive else word[0]

        text = unicodedata.normalize("NFC", text)  # a loose accent would split a word
        for part in self._unspaced:
            if part not in own.split():
                text = text.replace(part, HIDDEN)
        return _FURTHER_PARTS.sub("", _WORD.sub(shown, text))

    def are_in(self, file_name: str, own: str) -> bool:
        """Names in a file's name may run together, or into a number."""
        keys = self._keys - _keys(own)
        pieces = [*re.findall(r"[^\W\d_]+\d*", file_name), *re.split(r"[\W\d_]+", file_name)]
        is_a_piece = not keys.isdisjoint(map(person_key, pieces))
        joined = person_key(file_name)
        is_inside = any(key in joined for key in keys if len(key) > 2 and key[-1].isalpha())
        return is_a_piece or is_inside or self.hide(file_name, own) != file_name


def _is_caseless(text: str) -> bool:
    return text.upper() == text.lower() and any(map(str.isalpha, text))


def _keys(name: str) -> set[str]:
    words = _WORD.findall(unicodedata.normalize("NFC", name))
    keys = {person_key(part) for part in [name, *words]}
    return {key for key in keys - _COMMON if key.upper() != key}
