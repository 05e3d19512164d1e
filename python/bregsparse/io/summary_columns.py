"""What the programs of genome-wide association call their columns."""

import re
from collections.abc import Mapping
from pathlib import Path

from .names import preview

# For each meaning, its headings in lower case and without punctuation, the preferred ones first.
# They are those of GWAS-SSF, PLINK 2, REGENIE, SAIGE, BOLT-LMM, fastGWA, COJO and METAL.
HEADINGS = {
    "id": "rsid snp id markerid markername snpid variantid",
    "chromosome": "chromosome chrom chr",
    "position": "basepairlocation position pos bp genpos",  # BOLT-LMM's GENPOS is in morgans
    "effect_allele": "effectallele ea a1 allele1",
    "other_allele": "otherallele noneffectallele nea oa a2 a0 allele0 allele2 omitted ax",
    "ref": "ref",
    "alt": "alt alt1",
    "beta": "beta b effect logor",
    "odds_ratio": "oddsratio or hazardratio hr",
    "se": "standarderror se stderr logorse sebeta",
    "z": "z zscore zstat tstat",
    "neg_log10_p": "neglog10pvalue neglog10p mlog10p log10p logp",
    "p": "pvalue p pval pboltlmm pboltlmminf",
    "n": "n obsct samplesize ntotal totalsamplesize weight neff",
    "n_cases": "ncase ncases",
    "n_controls": "nctrl ncontrol ncontrols",
    "frequency": "effectallelefrequency eaf a1freq af1 freq1 freq afallele2",
    "test": "test",
}


def _plain(heading: str) -> str:
    return re.sub(r"[^a-z0-9]", "", heading.lower())


def find_columns(header: list[str], given: Mapping[str, str], path: Path) -> dict[str, int]:
    """The place of each meaning that the header has. `given` overrides the usual headings."""
    plain = [_plain(heading) for heading in header]
    found = {
        meaning: plain.index(names[0])
        for meaning, usual in HEADINGS.items()
        if (names := [name for name in usual.split() if name in plain])
    }
    if {"afallele2", "acallele2"} & set(plain) and {"allele1", "allele2"} <= set(plain):
        # SAIGE's effect is Allele2's, and its Tstat is a score that is not standardised.
        found |= {"effect_allele": plain.index("allele2"), "other_allele": plain.index("allele1")}
        found.pop("z", None)
    for meaning, heading in given.items():
        if meaning not in HEADINGS:
            raise ValueError(
                f"{meaning!r} is no meaning of a column; those are {', '.join(HEADINGS)}"
            )
        if _plain(heading) not in plain:
            raise ValueError(f"{path}: it has no column {heading!r}, but {preview(header, 20)}")
    chosen = {
        meaning: header.index(heading) if heading in header else plain.index(_plain(heading))
        for meaning, heading in given.items()
    }
    found = {meaning: at for meaning, at in found.items() if at not in chosen.values()} | chosen
    if repeated := [header[at] for at in found.values() if header.count(header[at]) > 1]:
        raise ValueError(f"{path}: column headings are repeated: {preview(repeated)}")
    _require_enough(set(found), header, path)
    return found


def _require_enough(found: set[str], header: list[str], path: Path) -> None:
    has_effect = found & {"beta", "odds_ratio"} and found & {"se", "p", "neg_log10_p"}
    needs = {
        "id, or chromosome and position": "id" in found or {"chromosome", "position"} <= found,
        "effect_allele": "effect_allele" in found,
        "other_allele": "other_allele" in found or {"ref", "alt"} <= found,
        "z, or beta or odds_ratio with se or p": has_effect or "z" in found,
    }
    if lacking := [what for what, is_met in needs.items() if not is_met]:
        raise ValueError(
            f"{path}: none of its columns ({preview(header, 20)}) is known as {lacking[0]}; name "
            f"it, as with --column {lacking[0].split(',')[0]}=HEADING, or columns= in Python"
        )
