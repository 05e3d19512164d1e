"""The options of each subcommand, and the checks that need no file."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click

# The parsed options, by their parameter names.
Request = SimpleNamespace

# Spelled out so that --help need not import NumPy.
FAMILIES = [
    *("gaussian", "binomial", "bernoulli", "multinomial", "poisson", "negative_binomial"),
    *("gamma", "exponential", "tweedie", "linex", "cox"),
]
LINKS = ["identity", "log", "logit", "probit", "cloglog", "inverse", "sqrt"]

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_COUNT = click.IntRange(min=1)
_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)


def _option(names: str, help: str, **settings: Any) -> click.Option:
    return click.Option(names.split(), help=help, show_default="default" in settings, **settings)


def _flag(names: str, help: str) -> click.Option:
    return _option(names, help, is_flag=True)


def _column(names: str, help: str) -> click.Option:
    return _option(names, help, metavar="COLUMN")


def _words(names: str, help: str, metavar: str) -> click.Option:
    return _option(names, help, metavar=metavar, multiple=True)


def _columns(names: str, help: str) -> click.Option:
    return _words(names, help, "COLUMN,...")


def _files(names: str, help: str) -> click.Option:
    return _option(names, help, type=_FILE, multiple=True)


GENOTYPE_FORMATS = ("bfile", "pfile", "bgen", "vcf")
_GENOTYPES = [
    _words("--bfile", "PLINK 1 genotypes (.bed). Repeat it for one file per chromosome.", "PREFIX"),
    _words("--pfile", "PLINK 2 genotypes (.pgen), likewise.", "PREFIX"),
    _files("--bgen", "BGEN genotypes, likewise."),
    _files("--vcf --bcf", "VCF or BCF genotypes, likewise."),
    _option("--sample", "The .sample file of --bgen, if it is not beside it.", type=_FILE),
    _files("--keep", "Use only the samples listed in this file."),
    _files("--remove", "Leave out the samples listed in this file."),
]
_VARIANT_FILTERS = [
    _words("--chr", "Use only these chromosomes, such as 1-22,X.", "NAME,..."),
    _words("--region", "Use only this region; may be repeated.", "CHR:FROM-TO"),
    _files("--extract", "Use only the variants or features listed in this file."),
    _files("--exclude", "Leave out the variants or features listed in this file."),
    _option("--min-maf --maf", "Drop rarer variants.", type=click.FloatRange(0, 0.5)),
    _option("--mac", "Drop variants with fewer minor alleles.", type=click.FloatRange(min=0)),
    _option(
        "--max-missing --geno",
        "Drop variants that lack a greater share of calls. Of --x likewise, but without "
        "--impute only 0.",
        type=click.FloatRange(0, 1),
    ),
]
_MATRIX = [
    _option("--x", "Feature matrix: text, Excel, .mtx, .h5ad, .npy or Parquet.", type=_FILE),
    *_GENOTYPES,
    _option(
        "--samples-in",
        "Which way --x lies, if its names do not show it.",
        type=click.Choice(["rows", "columns"]),
    ),
    _option("--layer", 'A layer of an .h5ad file, or "raw".', metavar="NAME"),
    _option("--sample-ids", "One id per line, for a matrix that has none.", type=_FILE),
    _option("--feature-names", "One name per line, for a matrix that has none.", type=_FILE),
]
_ADJUSTMENTS = [
    _option("--covariates --covar", "Table of covariates.", type=_FILE),
    _column("--offset", "A known part of the linear predictor."),
    _column("--exposure", "An offset to take the log of, such as sequencing depth."),
    _column("--strata", "Labels of matched sets, or of centres."),
    _column("--id-column", "The sample ids in the tables, if they are not found."),
    _words("--na", "Another word or number that means missing in the tables.", "WORD"),
    _words("--not-na", "A usual mark of a missing value that is a value here.", "WORD"),
]
_STUDY = [
    *_MATRIX,
    _option(
        "--y --pheno",
        "Table of phenotypes. With --bfile, its .fam or .psam by default.",
        type=_FILE,
    ),
    _columns("--trait --pheno-name", "The response; several are fitted jointly."),
    _column("--time", "Survival times, in place of --trait."),
    _column("--start", "With --time: when each sample came under observation."),
    _column("--event", "With --time: 1 or 0, dead or alive, yes or no, and the like."),
    _words("--event-value", "What marks an event; all else is censored.", "LABEL,..."),
    _words("--case", "Of two classes, the one that a positive effect favours.", "LABEL"),
    _option(
        "--family",
        f"{', '.join(FAMILIES)}. Inferred from the trait by default.",
        type=click.Choice(FAMILIES, case_sensitive=False),
        metavar="NAME",
    ),
    _option("--family-parameter", "Tweedie's power, Linex's c or a known theta.", type=float),
    _flag("--zero-is-missing", "In a trait of 0, 1 and 2, take 0 as missing, as PLINK does."),
    _flag("--zero-is-value", "In a trait of 0, 1 and 2, take 0 as a value."),
    *_ADJUSTMENTS,
    _columns(
        "--covariate-names --covar-name",
        "Columns of --covariates (all by default), or else of --y.",
    ),
    _columns("--categorical", "Covariates whose numbers are labels, such as batches."),
    _column("--weights", "Frequency weights: 2 means seen twice."),
    *_VARIANT_FILTERS,
]
_RESOURCES = [
    _option("--threads", "All cores by default. Results do not depend on it.", type=_COUNT),
    _option("--scheduler", "Spread X over this Dask cluster.", metavar="ADDRESS"),
]
_LEVEL = _option("--level", "Probability of credible intervals.", type=_SHARE, default=0.95)
_CONDUCT = [
    _flag("--overwrite", "Replace the output of an earlier run."),
    _flag("--quiet -q", "Print only warnings and errors."),
]
_TABLE_OUT = _option(
    "--out",
    "The table to write; standard output by default.",
    type=click.Path(dir_okay=False, path_type=Path),
)

FIT = [
    *_STUDY,
    _flag("--all-traits", "Fit each column of --y (or each --trait) by itself. Resumable."),
    _option("--link", "The family's usual one by default.", type=click.Choice(LINKS)),
    _option(
        "--background",
        "A tiny effect for every feature, as for polygenic traits: weighed by its evidence (auto, "
        "the default), expected (yes, or the bare option), or left out (no).",
        type=click.Choice(["auto", "yes", "no"], case_sensitive=False),
        is_flag=False,
        flag_value="yes",
    ),
    _column("--clusters", "Labels that the repeated measurements of one subject share."),
    _option(
        "--prior-weights", "Table of features and their prior odds; 1 if unlisted.", type=_FILE
    ),
    _option(
        "--effort",
        "More than 1 gives more precise probabilities, and takes longer.",
        type=click.FloatRange(0, min_open=True),
    ),
    _flag("--keep-outliers", "Set no gross error in the trait aside."),
    _option(
        "--transform",
        "For raw counts or skewed features; predict applies it too.",
        type=click.Choice(["log1p", "log-cpm", "rank"]),
    ),
    _flag("--impute", "Give a missing value of --x its feature's mean; predict does so too."),
    _option(
        "--grm",
        "The samples' relationships, for the background: GCTA's or PLINK's files, or a table.",
        type=click.Path(path_type=Path),
    ),
    _flag("--balance-classes", "Give each class the same total weight."),
    _columns("--unpenalized", "Features that are always in the model."),
    _option("--screen", "Search only this many features, the best by marginal fit.", type=_COUNT),
    _option("--max-features", "The most features to select.", type=click.IntRange(min=0)),
    _option(
        "--select",
        "Choose a panel of exactly K features, and predict from it alone.",
        type=_COUNT,
        metavar="K",
    ),
    _option("--lam", "A lambda to choose from; may be repeated.", type=float, multiple=True),
    _option("--size-penalty", "Power of the prior on the model's size.", default=1.0),
    _option("--dispersion", "A known dispersion; estimated by default.", type=float),
    _option(
        "--cv",
        "Also cross-validate, refitting everything in each fold.",
        type=click.IntRange(min=2),
        metavar="FOLDS",
    ),
    _option(
        "--manhattan",
        "Test each feature by itself for the report's Manhattan and QQ plots. By default, for "
        "genotypes where that is quick.",
        type=click.Choice(["yes", "no"], case_sensitive=False),
    ),
    _flag("--no-report", "Write no report.html, which saves about half a second."),
    _option("--seed", "For permutations and draws.", type=click.IntRange(min=0), default=0),
    _LEVEL,
    *_RESOURCES,
    _option(
        "--out",
        "The folder to write.",
        type=click.Path(file_okay=False, path_type=Path),
        required=True,
    ),
    *_CONDUCT,
]
_OF_A_FIT = ("background", "prior_weights", "effort", "seed", "level", "threads", "out")
FINEMAP = [
    _option("--sumstats", "The table of a GWAS.", type=_FILE, required=True),
    _words("--column", "A heading that is not known, as in effect_allele=ALT.", "MEANING=HEADING"),
    _option("--n", "The study's number of samples, in place of the table's.", type=_COUNT),
    *_GENOTYPES,
    _option("--ld", "In place of a panel: correlations between the effect alleles.", type=_FILE),
    _option("--panel-size", "The samples behind --ld, unless they are the study's.", type=_COUNT),
    _words("--region", "Fit this locus, significant or not; may be repeated.", "CHR:FROM-TO"),
    *(option for option in _VARIANT_FILTERS if option.name in ("chr", "extract", "exclude")),
    _option(
        "--p-threshold", "A variant this significant makes a locus.", type=_SHARE, default=5e-8
    ),
    _option(
        "--window",
        "A locus reaches so many bases beyond its significant variants.",
        type=click.IntRange(0, 10**10),
        default=500_000,
    ),
    *(option for option in FIT if option.name in _OF_A_FIT),
    *_CONDUCT,
]
PREDICT = [
    _option(
        "--model",
        "The folder of a fit, or a model file.",
        type=click.Path(exists=True, path_type=Path),
        required=True,
    ),
    _option("--trait", "Which model of an --all-traits folder.", metavar="NAME"),
    *_MATRIX,
    *_ADJUSTMENTS,
    _option(
        "--interval",
        "Add intervals for the mean, or for a new observation.",
        type=click.Choice(["mean", "observation"]),
    ),
    _LEVEL,
    _option(
        "--survival-at",
        "Add the probability of outliving this time; may be repeated.",
        type=float,
        multiple=True,
    ),
    _flag("--selected-only", "Use the selected features alone, not the posterior's average."),
    _TABLE_OUT,
    *_CONDUCT,
]
SCREEN = [
    *_STUDY,
    _option("--top", "How many features to keep; n / log n by default.", type=_COUNT),
    _flag("--iterate", "Screen again given the leaders, to find joint effects."),
    _option(
        "--background",
        "Rank by a mixed model, as for relatives: yes (or the bare option), or by its evidence.",
        type=click.Choice(["auto", "yes", "no"], case_sensitive=False),
        is_flag=False,
        flag_value="yes",
        default="no",
    ),
    *_RESOURCES,
    _TABLE_OUT,
    *_CONDUCT,
]

_AS_IN_FIT = ("covariates", "covariate_names", "categorical", "id_column", "na", "not_na", "seed")
CIS = [
    *_GENOTYPES,
    _option("--phenotypes", "A BED file of genes and their values.", type=_FILE, required=True),
    _option(
        "--window",
        "How many bases to each side of a gene.",
        type=click.IntRange(0, 10**10),
        default=1_000_000,
    ),
    _option("--fdr", "The false discovery rate of the list of genes.", type=_SHARE, default=0.05),
    _option(
        "--effort",
        "More gives more precise probabilities, and takes longer; fit's default is 1.",
        type=click.FloatRange(0, min_open=True),
        default=0.1,
    ),
    *_VARIANT_FILTERS,
    *(option for option in FIT if option.name in _AS_IN_FIT),
    _LEVEL,
    _RESOURCES[0],
    _option("--scheduler", "Fit the genes on this Dask cluster.", metavar="ADDRESS"),
    *(option for option in FIT if option.name == "out"),
    *_CONDUCT,
]

_CONFLICTS = [
    *(
        (genotypes, other)
        for genotypes in GENOTYPE_FORMATS
        for other in ("x", "samples_in", "layer", "sample_ids", "feature_names")
    ),
    ("grm", "cv"),
    ("time", "case"),
    *(("x", other) for other in ("min_maf", "mac", "chr", "region", "sample")),
    ("offset", "exposure"),
    ("zero_is_missing", "zero_is_value"),
    ("time", "trait"),
    ("time", "all_traits"),
    ("cv", "all_traits"),
    ("manhattan", "all_traits"),
    ("manhattan", "no_report"),
    ("no_report", "all_traits"),
    ("selected_only", "interval"),
    ("selected_only", "survival_at"),
]


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def checked(given: dict[str, Any]) -> Request:
    if not any(given.get(name) for name in ("x", *GENOTYPE_FORMATS)):
        raise click.UsageError("give the features with --x, --bfile, --pfile, --bgen or --vcf")
    for first, second in _CONFLICTS:
        if given.get(first) and given.get(second):
            raise click.UsageError(f"{flag_of(first)} and {flag_of(second)} exclude each other")
    if str(given["out"]) == "-":
        given["out"] = None
    return Request(**given)


def checked_study(given: dict[str, Any]) -> Request:
    request = checked(given)
    if not (request.y or request.bfile or request.pfile):
        raise click.UsageError("give the table of phenotypes with --y")
    if request.x and request.max_missing and not given.get("impute"):
        raise click.UsageError("with --x, --max-missing must be 0 unless fit has --impute")
    if given.get("iterate") and request.background != "no":
        raise click.UsageError("--iterate and --background exclude each other")
    is_survival = request.time or request.event or request.family == "cox"
    if is_survival and not (request.time and request.event and request.family in (None, "cox")):
        raise click.UsageError("survival takes both --time and --event, and no family but cox")
    for name in ("event_value", "start"):
        if given[name] and not is_survival:
            raise click.UsageError(f"{flag_of(name)} needs --time and --event")
    has_parameter = request.family in ("tweedie", "linex", "negative_binomial")
    if request.family_parameter is not None and not has_parameter:
        raise click.UsageError(
            "--family-parameter needs --family tweedie, linex or negative_binomial"
        )
    return request


def checked_finemap(given: dict[str, Any]) -> Request:
    if bool(given["ld"]) == any(given[name] for name in GENOTYPE_FORMATS):
        raise click.UsageError("give either a panel (--bfile, --pfile, --bgen or --vcf) or --ld")
    for name in ("chr", "extract", "exclude", "keep", "remove", "sample"):
        if given["ld"] and given[name]:
            raise click.UsageError(f"--ld and {flag_of(name)} exclude each other")
    return Request(**given, x=None)


def checked_fit(given: dict[str, Any]) -> Request:
    request = checked_study(given)
    if request.out is None:
        raise click.UsageError("--out must name a folder")
    return request


def checked_cis(given: dict[str, Any]) -> Request:
    if not any(given[name] for name in GENOTYPE_FORMATS):
        raise click.UsageError("give the genotypes with --bfile, --pfile, --bgen or --vcf")
    return Request(**given, x=None)
