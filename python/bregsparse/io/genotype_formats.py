"""`read_genotypes` and `read_plink`: they pick the reader for each file."""

import os
from collections.abc import Iterable
from pathlib import Path

from .bgen import BgenFile
from .chromosomes import Region, in_regions, merged
from .formats import GENOTYPE_SUFFIXES, format_suffix
from .genotype_files import GenotypeFile, GenotypeFiles
from .genotypes import Genotypes
from .names import preview
from .notes import counted, note
from .plink import FileSet
from .text import PathLike
from .vcf import read_vcf

# In the order that decides between files of one prefix.
_SUFFIXES = (".bed", ".pgen", ".bgen", ".bcf", ".vcf.gz", ".vcf")


def read_genotypes(
    path: PathLike | Iterable[PathLike],
    *,
    region: str | Iterable[str] | None = None,
    sample_file: PathLike | None = None,
) -> Genotypes:
    """Open PLINK, BGEN, VCF or BCF genotypes as something that `fit` takes as X.

    Dosages are read where a file has them, and else its calls. All formats but `.bed` need an
    extra: "pgen", "bgen" or "vcf".

    Parameters
    ----------
    path : a file, its path without the suffix, or a list of these
        Several files (one per chromosome, say) need the same samples in the same order.
    region : such as "7" or "chr7:1000000-2000000", or a list of these, optional
        Only the variants there are read. Both ends belong to a region.
    sample_file : path, optional
        The `.sample` file of BGEN files, if it is not beside them under the same name.
    """
    regions = None
    if region is not None:
        regions = merged(map(Region.parse, [region] if isinstance(region, str) else region))
    samples = None if sample_file is None else Path(sample_file).absolute()
    sources = [_source(each) for each in _paths(path)]
    return _joined([_open(source, samples, regions) for source in sources], regions)


def read_plink(prefix: PathLike | Iterable[PathLike]) -> Genotypes:
    """`read_genotypes` for PLINK's files alone: a prefix, a `.bed` or `.pgen` file, or a list."""
    return _joined([FileSet.find(each).open() for each in _paths(prefix)], None)


def _paths(given: PathLike | Iterable[PathLike]) -> list[Path]:
    paths = [given] if isinstance(given, str | os.PathLike) else list(given)
    if not paths:
        raise ValueError("the list of genotype files is empty")
    return [Path(path).absolute() for path in paths]


def _source(path: Path) -> FileSet | Path:
    if format_suffix(path) in GENOTYPE_SUFFIXES:
        if not path.is_file():
            raise FileNotFoundError(f"there is no file {path}")
        return path
    found = [s for s in _SUFFIXES if Path(f"{path}{s}").is_file()]
    return (
        Path(f"{path}{found[0]}")
        if found and found[0] not in (".bed", ".pgen")
        else FileSet.find(path)
    )


def _open(
    source: FileSet | Path, sample_file: Path | None, regions: list[Region] | None
) -> GenotypeFile:
    if isinstance(source, Path) and format_suffix(source) == ".bgen":
        return BgenFile(source, sample_file, regions)
    if sample_file is not None:
        raise ValueError(f"{sample_file}: only BGEN files take a .sample file")
    return source.open() if isinstance(source, FileSet) else read_vcf(source, regions)


def _joined(files: list[GenotypeFile], regions: list[Region] | None) -> Genotypes:
    if len({file.path for file in files}) < len(files):
        raise ValueError("the list of genotype files names one of them twice")
    genotypes = Genotypes(GenotypeFiles(files))
    positions = genotypes.variant_column("position")
    kept = positions >= 0
    if regions is not None:
        kept = in_regions(genotypes.variant_column("chromosome"), positions, regions)
    elif n_excluded := int((~kept).sum()):
        count = counted(n_excluded, "variant")
        note(files[0].path, f"left out {count} at a negative position, as PLINK does")
    if not kept.any():
        where = "" if regions is None else f" in {preview(regions)}"
        raise ValueError(f"{files[0].path}: there are no variants{where}")
    return genotypes if kept.all() else genotypes.take_variants(kept)
