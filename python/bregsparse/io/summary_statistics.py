"""`read_summary_statistics`: a GWAS table as z-scores, whichever program wrote it."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals
from scipy import special

from .chromosomes import Region, in_regions
from .notes import counted, note
from .opening import open_text
from .summary_columns import find_columns
from .text import MISSING, WHITESPACE, Delimited, Line, PathLike, content_lines, find_table, split

_ROWS_AT_ONCE = 200_000
_TEXT = ("id", "chromosome", "effect_allele", "other_allele", "ref", "alt", "test")
_MISSING = [*MISSING, "#NA", "-nan"]
_CATEGORIES = ["chromosome", "effect_allele", "other_allele"]
# As METAL names a variant that has no other id.
_PLACE_IN_ID = r"^((?i:chr)?(?:\d+|X|Y|MT?))[:_](\d+)(?:[:_]|$)"
# A z from the p-value replaces β / se where they differ by more than this share of 1 + |z|.
_DISAGREEMENT = 0.1


def read_summary_statistics(
    path: PathLike,
    *,
    columns: Mapping[str, str] | None = None,
    region: str | Iterable[str] | None = None,
) -> pd.DataFrame:
    """Read the table of GWAS-SSF, PLINK 2, REGENIE, SAIGE, BOLT-LMM, fastGWA, METAL or the like.

    Returns a row for each variant that has a result, with its `id`, `chromosome` ("0" if unknown),
    `position` (0 if unknown), `effect_allele`, `other_allele`, `z`, `n` and the effect allele's
    `frequency`. The last two are NaN where the file has none.

    Parameters
    ----------
    columns : headings that are not known, by their meaning, as in {"effect_allele": "ALT"}
    region : such as "7" or "chr7:1000000-2000000", or a list of these; only those rows are kept
    """
    path = Path(path)
    regions = [
        Region.parse(text) for text in ([region] if isinstance(region, str) else region or ())
    ]
    parts, n_rows, n_results = [], 0, 0
    with open_text(path) as handle:
        table = find_table(_uncommented(content_lines(handle)), path)
        places = find_columns(table.header, columns or {}, path)
        while lines := list(islice(table.body, _ROWS_AT_ONCE)):
            fields = _fields(lines, table, places, path)
            if "test" in fields:  # the other rows are of covariates
                fields = fields[fields["test"].str.upper().str.fullmatch(r"ADD(-WGR.*)?", na=False)]
            part = _variants(fields, table.decimal, path)
            n_rows, n_results = n_rows + len(fields), n_results + len(part)
            if regions:
                sites = part["chromosome"].to_numpy(), part["position"].to_numpy()
                part = part[in_regions(*sites, regions)]
            parts.append(part)
    if not n_results:
        what = "result of the additive test, ADD" if "test" in places else "result"
        raise ValueError(f"{path}: no row has a variant's alleles and its {what}")
    if n_rows > n_results:
        note(path, f"left out {counted(n_rows - n_results, 'variant')} with no result or allele")
    joined = _joined(parts)
    if joined.empty:
        raise ValueError(f"{path}: it has no variants in {', '.join(map(str, regions))}")
    return joined


def _uncommented(lines: Iterator[Line]) -> Iterator[Line]:
    """Takes the # off a header, such as PLINK 2's, and drops the other comments."""
    for number, text in lines:
        if "#" not in text[:2]:
            yield number, text
        elif re.match(r'"?#(chr(om(osome)?)?|id|snp|rsid)"?[\s,;]', text, re.IGNORECASE):
            yield number, text.replace("#", "", 1)


def _fields(
    lines: list[Line], table: Delimited, places: dict[str, int], path: Path
) -> pd.DataFrame:
    """A column for each meaning, indexed by the number of the line."""
    # Tables of several chromosomes are often joined with their headers.
    first, width = table.header[0], len(table.header)
    lines = [
        line
        for line in lines
        if first not in line[1][: len(first) + 2] or split(line[1], table.delimiter) != table.header
    ]
    for number, text in lines[:1]:
        _require_width(number, text, table, path)
    blanks: Any = {at: _MISSING if at in places.values() else [""] for at in range(width + 1)}
    try:
        frame = pd.read_csv(
            io.StringIO("\n".join(text for _, text in lines)),
            sep=r"\s+" if table.delimiter == WHITESPACE else table.delimiter,
            names=range(width + 1),
            index_col=False,
            # A p-value may be too small for a float.
            dtype={at: object for meaning, at in places.items() if meaning in (*_TEXT, "p")},
            na_values=blanks,
            keep_default_na=False,
            decimal=table.decimal,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError:
        frame = None
    if frame is None or len(frame) != len(lines) or frame[width].notna().any():
        for number, text in lines:
            _require_width(number, text, table, path)
        raise ValueError(f"{path}: a quotation mark is not closed, after line {lines[0][0]}")
    for row in np.flatnonzero(frame[width - 1].isna()):
        _require_width(*lines[row], table, path)
    frame.index = pd.Index([number for number, _ in lines])
    return pd.DataFrame({meaning: frame[at] for meaning, at in places.items()})


def _require_width(number: int, text: str, table: Delimited, path: Path) -> None:
    fields, width = split(text, table.delimiter), len(table.header)
    if len(fields) < width or any(fields[width:]):
        raise ValueError(f"{path}: line {number} has {len(fields)} fields, and the header {width}")


def _numbers(column: pd.Series, decimal: str, path: Path) -> np.ndarray:
    if column.dtype.kind in "iuf":
        return column.to_numpy(dtype=float)
    texts = column.astype(object)
    if decimal != ".":
        texts = texts.str.replace(decimal, ".")
    numbers = pd.to_numeric(texts, errors="coerce")
    _require(numbers.notna() | column.isna(), column, "a number", path)
    return numbers.to_numpy(dtype=float)


def _require(holds: Any, column: pd.Series, what: str, path: Path) -> None:
    if not np.all(holds):
        at = int(np.argmin(holds))
        raise ValueError(
            f"{path}: line {column.index[at]} has {str(column.iloc[at])!r} as its {column.name}, "
            f"which is not {what}"
        )


def _log_p(fields: pd.DataFrame, numbers: dict[str, np.ndarray], decimal: str) -> np.ndarray:
    """Natural logs; NaN where there is no p-value, or it was rounded to 0."""
    if "neg_log10_p" in numbers:
        return -np.abs(numbers["neg_log10_p"]) * np.log(10)  # METAL's has the other sign
    if "p" not in numbers:
        return np.full(len(fields), np.nan)
    logs = np.log(numbers["p"])
    for row in np.flatnonzero(numbers["p"] < 1e-300):
        mantissa, _, exponent = fields["p"].iloc[row].lower().replace(decimal, ".").partition("e")
        logs[row] = np.log(float(mantissa)) + float(exponent or 0) * np.log(10)
    return np.where(np.isinf(logs), np.nan, logs)


def _z_scores(fields: pd.DataFrame, numbers: dict[str, np.ndarray], decimal: str) -> np.ndarray:
    effects = numbers.get("beta")
    if effects is None and "odds_ratio" in numbers:
        effects = np.log(numbers["odds_ratio"])
    if "z" in numbers or effects is None:
        return numbers["z"]
    errors = numbers.get("se", np.full(len(fields), np.nan))
    wald = effects / np.where(errors > 0, errors, np.nan)
    of_p = -np.sign(effects) * special.ndtri_exp(_log_p(fields, numbers, decimal) - np.log(2))
    # METAL keeps four decimals, which may be two digits; the p-value says where in that range z is.
    half = _rounding(np.append(effects, errors))
    low, high = (abs(effects) - half) / (errors + half), (abs(effects) + half) / (errors - half)
    refined = np.sign(effects) * np.clip(abs(of_p), low, high)
    wald = np.where(np.isnan(refined) | ~(errors > half), wald, refined)
    # A saddlepoint or Firth p-value is right where Wald's test is not. But one from Student's t is
    # no disagreement, and its normal deviate is about this (Wallace, 1959).
    freedom = np.maximum(numbers["n"] - 2, 1)
    of_t, slack = np.sqrt(freedom * np.log1p(wald**2 / freedom)), _DISAGREEMENT * (1 + abs(of_p))
    disagrees = (abs(of_p) < of_t - slack) | (abs(of_p) > abs(wald) + slack)
    return np.where(disagrees | np.isnan(wald), of_p, wald)


def _rounding(values: np.ndarray) -> float:
    """Half the last place, if they all have four to six decimals or fewer; and else 0."""
    values = values[np.isfinite(values)]
    places = (count for count in (4, 5, 6) if (values.round(count) == values).all())
    return 0.5 * 10.0 ** -next(places, np.inf)


def _variants(fields: pd.DataFrame, decimal: str, path: Path) -> pd.DataFrame:
    numbers = {
        str(name): _numbers(column, decimal, path)
        for name, column in fields.items()
        if name not in _TEXT
    }
    for name, high in {"p": 1, "frequency": 1, "se": np.inf, "odds_ratio": np.inf}.items():
        if name in numbers:
            what = "between 0 and 1" if high == 1 else "positive"
            _require(~((numbers[name] < 0) | (numbers[name] > high)), fields[name], what, path)
    unknown = np.full(len(fields), np.nan)
    numbers.setdefault("n", numbers.get("n_cases", unknown) + numbers.get("n_controls", unknown))
    with np.errstate(divide="ignore", invalid="ignore"):
        z = _z_scores(fields, numbers, decimal)

    ids = fields["id"].fillna(".").str.strip() if "id" in fields else pd.Series(".", fields.index)
    if "chromosome" in fields and "position" in fields:
        chromosomes, positions = fields["chromosome"], numbers["position"]
        _require(~(positions % 1 > 0), fields["position"], "a whole number", path)
    else:
        places = ids.str.extract(_PLACE_IN_ID)
        chromosomes, positions = places[0], places[1].to_numpy(dtype=float)
    effect = _categories(fields["effect_allele"], is_allele=True)
    if "ref" in fields and "alt" in fields and "other_allele" not in fields:
        ref, alt = fields["ref"].str.upper(), fields["alt"].str.upper()
        other = _categories(ref.where(ref != effect.astype(object), alt), is_allele=True)
    else:
        other = _categories(fields["other_allele"], is_allele=True)
    variants = pd.DataFrame(
        {
            "id": ids.astype(object),
            "chromosome": _categories(chromosomes.fillna("0"), is_allele=False),
            "position": np.nan_to_num(positions).astype(np.int64),
            "effect_allele": effect,
            "other_allele": other,
            "z": z,
            "n": numbers["n"],
            "frequency": numbers.get("frequency", unknown),
        }
    )
    return variants[np.isfinite(z) & effect.notna() & other.notna()]


def _categories(column: pd.Series, is_allele: bool) -> pd.Series:
    """Each distinct text is kept once, which a table of millions of rows needs."""
    codes, distinct = pd.factorize(column)
    names = [
        name.strip().upper() if is_allele else name.strip().removesuffix(".0") for name in distinct
    ]
    renumbered, kept = pd.factorize(np.array(names, dtype=object))
    values = pd.Categorical.from_codes(
        np.append(renumbered, -1)[codes], pd.Index(kept, dtype=object)
    )
    return pd.Series(values, column.index)


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """A column at a time, so that the table is never held twice."""
    columns: dict[str, Any] = {}
    for name in list(parts[0].columns):
        pieces = [part.pop(name) for part in parts]
        if name in _CATEGORIES:
            columns[name] = union_categoricals(pieces)
        else:
            columns[name] = pd.concat(pieces, ignore_index=True)
    return pd.DataFrame(columns, copy=False)
