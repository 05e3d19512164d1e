"""GWAS tables, as each program writes them."""

import gzip

import numpy as np
import pytest
from benchmarks.loci import z_scores
from genotype_support import random_dosages, write_bed
from numpy.testing import assert_allclose
from scipy import special

from bregsparse.io import ReadingNote, read_summary_statistics

# Each has one variant, rs1 at 7:100, whose allele G has z = 2 against A in 900 samples.
LAYOUTS = {
    "GWAS-SSF": (
        "chromosome base_pair_location effect_allele other_allele odds_ratio standard_error "
        "effect_allele_frequency p_value variant_id rsid n",
        "7 100 G A 1.221403 0.1 0.3 0.0455 7_100_A_G rs1 900",
    ),
    "PLINK 2": (
        "#CHROM POS ID REF ALT A1 FIRTH? TEST OBS_CT OR LOG(OR)_SE Z_STAT P ERRCODE",
        "7 100 rs1 G A G N ADD 900 1.2214 0.1 2 0.0455 .\n7 100 rs1 G A G N age 900 2 0.1 7 0 .",
    ),
    "REGENIE": (
        "CHROM GENPOS ID ALLELE0 ALLELE1 A1FREQ N TEST BETA SE CHISQ LOG10P EXTRA",
        "7 100 rs1 A G 0.3 900 ADD 0.2 0.1 4 1.342 NA",
    ),
    "SAIGE": (
        "CHR POS MarkerID Allele1 Allele2 AF_Allele2 BETA SE Tstat p.value N_case N_ctrl",
        "7 100 rs1 A G 0.3 0.2 0.1 20 0.0455 100 800",
    ),
    "BOLT-LMM": (
        "SNP CHR BP GENPOS ALLELE1 ALLELE0 A1FREQ F_MISS BETA SE P_BOLT_LMM_INF",
        "rs1 7 100 0.25 G A 0.3 0 0.2 0.1 4.6E-02",
    ),
    "fastGWA": ("CHR SNP POS A1 A2 N AF1 BETA SE P", "7 rs1 100 G A 900 0.3 0.2 0.1 0.0455"),
    "METAL": (
        "Chromosome Position MarkerName Allele1 Allele2 Weight Zscore P-value Direction",
        "7 100 rs1 g a 900.00 2.000 0.0455 ++",
    ),
}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "gwas.gz").write_bytes(gzip.compress(text.encode()))
        return read_summary_statistics(tmp_path / "gwas.gz", **options)

    return read


@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("program", LAYOUTS)
def test_each_program_s_table_gives_the_same_variant(program, separator, read):
    (row,) = read("\n".join(LAYOUTS[program]).replace(" ", separator)).to_dict("records")
    assert list(row.values())[:5] == ["rs1", "7", 100, "G", "A"]
    assert row["z"] == pytest.approx(2, abs=2e-3)
    assert np.isnan(row["n"]) if program == "BOLT-LMM" else row["n"] == 900


def test_plink_s_own_output_gives_the_t_statistics(plink2):
    X = random_dosages(200, 30, missing=0)
    y = X[:, 3] + np.random.default_rng(0).normal(size=200)
    write_bed("study", X, pheno=y.astype(str), chromosome=["1"] * 30, bp_position=range(1, 31))
    plink2("--bfile study --glm allow-no-covars --out gwas")
    table = read_summary_statistics("gwas.PHENO1.glm.linear")
    assert set(table["effect_allele"]) == {"A1", "A2"}
    signs = np.where(table["effect_allele"] == "A1", 1, -1)
    assert_allclose(table["z"] * signs, z_scores(X, y), atol=1e-3)


def test_p_values_below_the_smallest_float_give_z(read):
    table = read("MarkerName A1 A2 OR P\nchr2:55:A:G A G 0.5 2.5e-900\n3:7 T C 2 0.05\n")
    assert_allclose(special.log_ndtr(table["z"][0]), np.log(1.25) - 900 * np.log(10))
    assert table["z"][1] == pytest.approx(1.96, abs=1e-3)
    assert table["position"].tolist() == [55, 7]


def test_a_corrected_p_value_outranks_wald_s_test(read):
    table = read("SNP A1 A2 BETA SE P N\na A G 3 0.3 1e-4 9000\nb A G 30 0.3 0 9000\n")
    assert_allclose(table["z"], [3.8906, 100], atol=1e-3)


def test_a_p_value_of_student_s_t_leaves_z_alone(read):
    p = 2 * special.stdtr(198, -22)
    table = read(f"SNP A1 A2 BETA SE P N\na A G 2.2 0.1 {p:g} 200\nb A G 2.2 0.1 {p:g} NA\n")
    assert_allclose(table["z"], 22, atol=0.02)


def test_the_p_value_restores_the_digits_that_metal_rounds_away(read):
    z = -0.01234 / 0.00146
    table = read(
        f"SNP Allele1 Allele2 Effect StdErr P\na a g -0.0123 0.0015 {2 * special.ndtr(z):.3e}"
    )
    assert_allclose(table["z"], z, atol=1e-3)


def test_joined_files_missing_results_regions_and_other_headings(read):
    header = "snp;chr;pos;tested;a2;beta;se\n"
    text = f"{header}a;1;5;T;C;0,5;0,25\nb;1;6;T;C;NA;NA\n\n{header}c;2;5;T;C;-1;0,5\n"
    with pytest.warns(ReadingNote, match="1 variant with no result"):
        assert read(text, columns={"effect_allele": "tested"})["z"].tolist() == [2, -2]
    with pytest.warns(ReadingNote):
        assert list(read(text, columns={"effect_allele": "tested"}, region="chr2")["id"]) == ["c"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("SNP REF ALT BETA SE\na A G 1 1", "known as effect_allele"),
        ("SNP A1 A2 P\na A G 0.1", "known as z"),
        ("SNP A1 A2 BETA SE\na A G 1 1\nb A G one 1", "line 3 has 'one' as its beta"),
        ("SNP A1 A2 BETA P\na A G 1 7.3", "between 0 and 1"),
        ("SNP A1 A2 BETA SE\na A G 1 1\nb A G 1 1\nc A G 1", "line 4 has 4 fields"),
        ("SNP A1 A2 BETA SE\na A G 1 1\nb A G 1 1 1\nc A G 1 1", "line 3 has 6 fields"),
        ("SNP A1 A2 BETA SE N\na A G 1 1 9\nb A G 1 9\nc A G 1 1 9", "line 3 has 5 fields"),
        ("SNP A1 A2 BETA SE\na A G NA NA", "no row"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(text, cause, read):
    with pytest.raises(ValueError, match=cause):
        read(text)
