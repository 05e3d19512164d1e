"""Tab-separated tables that a spreadsheet can open safely."""

import re
from typing import Any, TextIO

import numpy as np
import pandas as pd

# A lone sign, such as a deletion's allele, and a signed number are no formulas.
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.]*$))")
_NEEDS_QUOTES = re.compile(r'[\t\r\n"]')
_ROWS_AT_ONCE = 1 << 16


def as_text(value: Any) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell."""
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) else text


def _text_cell(value: Any) -> str:
    # The csv module may leave a carriage return unquoted, which splits the row.
    text = as_text(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _cells(column: pd.Series) -> list[str]:
    # Nearly all the numbers in a table of features are 0 or missing, so each distinct value is
    # formatted once. Missing ones have code -1.
    codes, distinct = pd.factorize(column)
    spell = str if pd.api.types.is_numeric_dtype(column) else _text_cell
    return np.array([*map(spell, distinct.tolist()), "NA"], dtype=object)[codes].tolist()


def write_tsv(table: pd.DataFrame, handle: TextIO, header: bool = True) -> None:
    if header:
        handle.write("\t".join(map(_text_cell, table.columns)) + "\n")
    for first in range(0, len(table), _ROWS_AT_ONCE):
        part = table.iloc[first : first + _ROWS_AT_ONCE]
        rows = zip(*(_cells(column) for _, column in part.items()), strict=True)
        handle.write("\n".join(map("\t".join, rows)) + "\n")
