"""Formats that users bring but no reader takes, and what to do about each."""

from pathlib import Path

_TO_PGEN = "convert it with plink2 --make-pgen and give that to --pfile (read_genotypes)"
_TO_H5AD = "convert it to .h5ad"
_TO_TEXT = "export the table as CSV or tab-separated text"
_UNPACK = "unpack it first"
_UNREAD = [
    (".gen .haps", "an Oxford genotype file", _TO_PGEN),
    (".ped .tped", "a PLINK text genotype file", "convert it with plink --make-bed"),
    (".gds", "a GDS file", "export it as PLINK files"),
    (".h5 .hdf5 .loom .h5seurat .h5mu", "an HDF5 file other than AnnData", _TO_H5AD),
    (".rds .rda .rdata", "an R data file", _TO_TEXT),
    (".sav", "an SPSS file", _TO_TEXT),
    (".dta", "a Stata file", _TO_TEXT),
    (".sas7bdat .xpt", "a SAS file", _TO_TEXT),
    (".feather .arrow", "an Arrow file", "save it as Parquet"),
    (".npz", "a NumPy archive", "save the matrix as .npy"),
    (".pkl .pickle", "a pickle", _TO_TEXT),
    (".json", "a JSON file", _TO_TEXT),
    (".biom", "a BIOM file", "convert it with biom convert --to-tsv"),
    (".soft", "a GEO SOFT file", "use the series matrix"),
    (".pdf .doc .docx .numbers", "a document", _TO_TEXT),
    (".bam .cram .sam .fastq .fq", "a file of reads", "count or call them first"),
    (".cel .idat", "a raw array scan", "summarise the arrays in a matrix first"),
    (".zip .tar .tgz .7z .rar", "an archive", _UNPACK),
    (".zst", "a Zstandard file", _UNPACK),
]
_BY_SUFFIX = {suffix: rest for suffixes, *rest in _UNREAD for suffix in suffixes.split()}
GENOTYPE_SUFFIXES = {".bgen": "BGEN", ".vcf": "VCF", ".bcf": "BCF"}
COMPRESSIONS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".xz": "lzma"}


def format_suffix(path: Path) -> str:
    """In small letters, and from before any suffix of compression."""
    is_compressed = path.suffix.lower() in COMPRESSIONS
    return (Path(path.stem) if is_compressed else path).suffix.lower()


def refuse_unread_format(path: Path, suffix: str | None = None) -> None:
    """For the readers of tables, matrices and PLINK's files."""
    suffix = suffix or format_suffix(path)
    if name := GENOTYPE_SUFFIXES.get(suffix):
        option = "--bgen" if name == "BGEN" else "--vcf"
        raise ValueError(f"{path}: it is a {name} file, which {option} (read_genotypes) reads")
    if unread := _BY_SUFFIX.get(suffix):
        kind, remedy = unread
        raise ValueError(f"{path}: it is {kind}, a format that bregsparse does not read; {remedy}")
