"""Sample and feature names: keeping them distinct, and telling one kind from the other."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

PEDIGREE_COLUMNS = ("FID", "IID", "SID", "PAT", "MAT")
TOTALS = ("total", "sum", "grand total")  # what a spreadsheet calls its last row

_SAMPLE_HEADING = re.compile(
    r"(sample|patient|subject|individual|participant|specimen|donor|animal|mouse|cell|barcode)"
    r"s?(id|name)?|[fie]id"
)
_FEATURE_HEADING = re.compile(
    r"(ensembl|entrez|hgnc|hugo)?"
    r"(gene|feature|probe|probeset|transcript|protein|marker|snp|variant|otu|symbol)"
    r"s?(ids?|names?|symbols?)?|(ensembl|entrez)(id)?|idref|targetid|rsid"
)
_CHROMOSOME_HEADING = r"chr|chrom|chromosome(name)?|seqnames?"
_LOCUS_HEADING = re.compile(rf"{_CHROMOSOME_HEADING}|(chrom)?(start|end)|stop|pos(ition)?|strand")
_ANNOTATION_HEADING = re.compile(
    r"(gene|transcript|exon|effective)?(length|width|(bio)?type|description|title)|gc(content)?"
    r"|taxonomy|(consensus)?lineage|locus(id)?|(cyto)?band|[pg]id|phenotypeid|cm|counted|alt"
    r"|(base|row)?mean|average|median|aveexpr|log2?f(old)?c(hange)?|lfcse|pvalue|padj|fdr"
)
_UNNAMED = re.compile(r"(row|column|Unnamed: )\d+")


def _word(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).lower()


def is_locus(heading: str) -> bool:
    return _LOCUS_HEADING.fullmatch(_word(heading)) is not None


def is_annotation(heading: str) -> bool:
    """Whether a column with this heading, among columns of samples, describes the features."""
    if is_locus(heading) or heading_kind(heading) in ("feature", "id"):
        return True
    return _ANNOTATION_HEADING.fullmatch(_word(heading)) is not None


def name_column(header: list[str]) -> int:
    """Where the rows' names are: first, or as in a BED file after their place in the genome."""
    if not re.fullmatch(_CHROMOSOME_HEADING, _word(header[0])):
        return 0
    return next((at for at, heading in enumerate(header) if not is_locus(heading)), 0)


def heading_kind(heading: str) -> str | None:
    """What a column with this heading names: "sample", "feature", "id" (either) or None."""
    word = _word(heading)
    if _SAMPLE_HEADING.fullmatch(word):
        return "sample"
    if _FEATURE_HEADING.fullmatch(word):
        return "feature"
    return "id" if word in ("id", "name") else None


def make_distinct(names: Iterable[str]) -> list[str]:
    """Give later uses of a name the suffixes .1, .2 and so on, skipping names already in use."""
    names = list(names)
    taken = set(names)
    if len(taken) == len(names):
        return names
    uses: Counter[str] = Counter()
    for position, name in enumerate(names):
        if not uses[name]:
            uses[name] = 1
            continue
        while (candidate := f"{name}.{uses[name]}") in taken:
            uses[name] += 1
        taken.add(candidate)
        names[position] = candidate
    return names


def name_features(names: list[str], ids: list[str] | None, side: str) -> list[str]:
    """Distinct names. Blank and repeated ones use the ids, which hold in any order of the file."""
    uses = Counter(names)
    if len(uses) == len(names) and "" not in uses:
        return names
    named = []
    for at, (name, own_id) in enumerate(zip(names, ids or names, strict=True)):
        if name and uses[name] > 1 and own_id not in ("", name):
            name = f"{name}@{own_id}"
        named.append(name or own_id or f"{side}{at + 1}")
    return make_distinct(named)


def positional_names(names: Sequence[str]) -> dict[str, str]:
    """Those that only say where a feature lay in its file, each with the name it had there.

    `make_distinct`, pandas and R all number repeats as "a", "a.1", "a.2".
    """
    present = set(names)
    repeated = {name[:-2] for name in names if name.endswith(".1")} & present
    found = {name: name for name in repeated}
    for name in names if repeated else ():
        stem, _, number = name.rpartition(".")
        if stem in repeated and number.isdecimal():
            found[name] = stem
    unnamed = list(filter(_UNNAMED.fullmatch, names))
    return found | dict.fromkeys(unnamed if len(unnamed) < len(names) else (), "")


def same_label(given: str, label: object) -> bool:
    """Whether the user's word means this label, in any case, and with 2 for 2.0."""
    first, second = (str(text).strip().casefold().removesuffix(".0") for text in (given, label))
    return first == second


def check_sample_ids(ids: Iterable[str], source: Path | str) -> None:
    """Raise unless every sample has an id of its own."""
    ids = list(ids)
    distinct = set(ids)
    if "" in distinct:
        raise ValueError(f"{source}: a sample has no id")
    if len(distinct) < len(ids):
        repeated = [name for name, count in Counter(ids).items() if count > 1]
        raise ValueError(f"{source}: sample ids are repeated: {preview(repeated)}")


def plink_sample_names(individuals: Iterable[str], families: Iterable[str] | None) -> list[str]:
    """The IIDs, or FID_IID if IIDs are distinct only within families."""
    names = list(individuals)
    if families is None or len(set(names)) == len(names):
        return names
    return [f"{family}_{name}" for family, name in zip(families, names, strict=True)]


def preview(names: Iterable[object], limit: int = 3) -> str:
    """The first few names, for a message."""
    names = list(names)
    shown = ", ".join(repr(str(name)[:60]) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"
