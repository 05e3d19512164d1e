"""The words and numbers that stand for a missing value in a table of samples."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from .names import preview
from .notes import note
from .text import MISSING, is_number

_PHRASE = re.compile(
    r"n[./]?a\.?|nan|null|missing( data| value)?|unk(nown)?|unspecified|unavailable|no data"
    r"|not (available|applicable|reported|known|evaluated|assessed|recorded|collected|provided"
    r"|specified|performed|done|determined|measured|tested|stated|allowed to collect)"
    r"|(missing|not applicable): .*|restricted access|prefer not to (answer|say)|do(n't| not) know"
    r"|\?+|'?[-‐–—−]+|[−–]9{2,}([.,]0+)?|#(n/a|div/0!|value!|num!|ref!|null!|name\?)"
)
_BRACKETED_WORDS = re.compile(r"\[[A-Za-z][A-Za-z\s/_-]+\]")
_PLINK_CODE = -9
_NINES = [10**digits - 1 for digits in range(2, 9)]
# 999, 998, 997, 888, 777 and their like: questionnaires keep one for each reason.
_LONG_CODES = [
    *(code for n in _NINES[1:] for code in (n, n - 1, n - 2, n // 9 * 8, n // 9 * 7)),
    *(99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99),
]
_CODES = np.array([9, 99, *_LONG_CODES, -9, -77, -88, -99, *(-code for code in _LONG_CODES)])


class MissingValues:
    """Finds them column by column, and remembers the spellings that deserve a mention."""

    def __init__(self, na: Iterable[object], not_na: Iterable[object], from_plink: bool) -> None:
        self._na, self._not_na = (
            {_key(word) for word in ([words] if isinstance(words, str) else words)}
            for words in (na, not_na)
        )
        if from_plink:
            self._na |= {_PLINK_CODE} - self._not_na
        self._usual = MISSING | {"NONE", str(_PLINK_CODE)} if from_plink else MISSING
        self._found: dict[str, dict[str, int]] = defaultdict(dict)

    def find(self, name: str, text: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Which fields of a column are missing. `numbers` has NaN for those that are words."""
        is_word = np.isnan(numbers)
        missing = np.zeros(len(text), dtype=bool)
        found = [(word, text == word) for word in self._missing_words(set(text[is_word]))]
        found += [(f"{code:.15g}", numbers == code) for code in self._codes(numbers[~is_word])]
        for spelling, where in found:
            missing |= where
            if spelling.lower() not in self._usual and spelling not in self._usual:
                self._found[spelling][name] = int(where.sum())
        return missing

    def _missing_words(self, words: set[str]) -> list[str]:
        is_sign = any(word.startswith("+") or word.endswith("+") for word in words)
        missing = {word for word in words if word in self._usual or _is_phrase(word)}
        missing -= set("-‐–—−") if is_sign else set()  # as in a receptor's status, + or -
        bracketed = set(filter(_BRACKETED_WORDS.fullmatch, words))
        if len(bracketed - missing) < 2 or words - missing - bracketed:  # or else they are labels
            missing |= bracketed
        missing |= {word for word in words if _key(word) in self._na} if self._na else set()
        return sorted(word for word in missing if _key(word) not in self._not_na)

    def _codes(self, numbers: np.ndarray) -> list[float]:
        named = [code for code in self._na if not isinstance(code, str) and code in numbers]
        suspect = np.isin(numbers, _CODES)
        if not suspect.any():
            return named
        others = numbers[~suspect & ~np.isin(numbers, named)]
        codes, counts = np.unique(numbers[suspect], return_counts=True)
        apart = [c for c, n in zip(codes, counts, strict=True) if _stands_apart(c, n, others)]
        return sorted({*named, *apart} - self._not_na)

    def report(self, path: Path) -> None:
        parts = [
            f"{spelling!r} ({sum(columns.values())} in {preview(columns)})"
            for spelling, columns in self._found.items()
        ]
        if parts:
            note(path, f"read as missing: {'; '.join(parts)}. To keep one, use not_na (--not-na)")


def _key(word: object) -> str | float:
    """Equal for two spellings of one word or number."""
    text = str(word).strip().replace("−", "-")
    return float(text.replace(",", ".")) if is_number(text) else text.casefold()


def _is_phrase(word: str) -> bool:
    if word[0] + word[-1] in ("[]", "()", "<>"):
        word = word[1:-1]
    return _PHRASE.fullmatch(" ".join(word.lower().replace("_", " ").split())) is not None


def _stands_apart(code: float, count: int, others: np.ndarray) -> bool:
    """Whether a number is too far from the others of its column to be a measurement."""
    if code < 0:
        return not (others <= code * 2 / 3).any()
    # Positive measurements often have a long tail, so these need more evidence.
    if len(np.unique(others)) < 2:
        return False
    if code == 9:
        return count > 1 and set(others) in ({0, 1}, {1, 2})
    return bool(others.max() < code / (2 if count > 1 else 10))
