"""Telling events from censored samples, as people code them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .names import preview, same_label

_OUTCOME = (
    r"(dead|deceased|died|death|expired|event|fail(ed|ure)|relapsed?|recurr(ed|ence)"
    r"|progress(ed|ion)|metastas[ie]s)"
)
_EVENT = re.compile(rf"{_OUTCOME}( (or )?{_OUTCOME})*|observed|uncensored|1 [a-z].*")
_CENSORED = re.compile(
    rf"alive|living|censor(ed)?|survived|lost( to follow ?up)?|(no|not|non) ?{_OUTCOME}"
    rf"|(disease|{_OUTCOME}) ?free|0 [a-z].*"
)
_ANSWERS = {"1": True, "yes": True, "y": True, "true": True, "t": True}
_ANSWERS |= {"0": False, "no": False, "n": False, "false": False, "f": False}
_CENSORING_HEADING = re.compile(r"(?<![a-z])(is)?(cens|cnsr|alive|living|survived|survivor)")


def decode_events(
    values: Any, name: str, remedy: str, event_values: Sequence[str] = ()
) -> np.ndarray:
    """True for an event: one of `event_values`, or else a code that can mean nothing else.

    Other codes, such as 1 and 2, are an error that ends with the `remedy`.
    """
    distinct, position = np.unique(np.asarray(values).astype(str), return_inverse=True)
    labels = [label.removesuffix(".0") for label in distinct.tolist()]
    found = f"the event {name!r} holds {preview(labels, limit=8)}"
    if event_values:
        for value in event_values:
            if not any(same_label(value, label) for label in labels):
                raise ValueError(f"{found}, and never {value!r}")
        is_event = [any(same_label(value, label) for value in event_values) for label in labels]
        return np.array(is_event)[position]

    words = [re.sub(r"(?<=\w)[\W_]+", " ", label.lower()).strip() for label in labels]
    if may_mark_censoring(name) and any(word in _ANSWERS for word in words):
        raise ValueError(f"by its name, {name!r} may mark the censored samples; {remedy}")
    meanings = list(map(_meaning, words))
    if None in meanings:
        raise ValueError(f"{found}, which is not plainly 1 (observed) or 0 (censored); {remedy}")
    return np.array(meanings, dtype=bool)[position]


def may_mark_censoring(name: str) -> bool:
    """Whether 1 or "yes", in a column so named, could well mean that there was no event."""
    return _CENSORING_HEADING.search(name.lower()) is not None


def _meaning(word: str) -> bool | None:
    if _EVENT.fullmatch(word):
        return True
    return False if _CENSORED.fullmatch(word) else _ANSWERS.get(word)
