import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from bregsparse.io import (
    Matrix,
    ReadingNote,
    data_columns,
    join_samples,
    read_matrix,
    read_plink,
    read_table,
)
from bregsparse.io.events import decode_events

pytestmark = pytest.mark.filterwarnings("ignore::bregsparse.io.ReadingNote")

CLEAN = "sample,y,group\n001,1.5,case\n1e5,NA,control\nNA,-2,case\n"
IDS = ["001", "1e5", "NA"]


@pytest.fixture
def read(tmp_path):
    def read(text, name="y.txt", **options):
        (tmp_path / name).write_bytes(text.encode())
        return read_table(tmp_path / name, **options)

    return read


def matrix_of(ids):
    return Matrix(np.arange(len(ids), dtype=float)[:, None], list(ids))


SPELLINGS = {
    "comma": CLEAN,
    "tab": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "  "),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "quotes": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Study, second wave\n" + CLEAN,
    "comments": "# y: a, b, c\n" + CLEAN,
    "r": CLEAN.removeprefix("sample,"),
    "row numbers": ",sample,y,group\n1,001,1.5,case\n2,1e5,,control\n3,NA,-2,case\n",
    "ids last": "y,group,Sample ID\n1.5,case,001\n-9,control,1e5\n-2,case,NA\n",
    "plink 1": "FID IID\ty\tgroup\nf 001\t1.5\tcase\nf 1e5\t-9\tcontrol\nf NA\t-2\tcase\n",
    "tabs and spaces": "#FID\tIID\ty group\nf\t001\t1.5 case\nf\t1e5\t-9 control\nf\tNA\t-2 case\n",
    "qiime": CLEAN.replace("sample", "#SampleID").replace("p\n", "p\n#q2:types,numeric,\n#a,,\n"),
    "oxford": "ID_1 ID_2 missing y group\n0 0 0 P D\n"
    "0 001 0 1.5 case\n0 1e5 0 NA control\n0 NA 0 -2 case\n",
    "total row": CLEAN + "Total,-0.5,\n",
    "plink 2": CLEAN.replace("sample", "#IID").replace(",", "\t"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_give_the_clean_result(read, spelling):
    table = read(SPELLINGS[spelling])
    assert list(table.index) == IDS
    assert data_columns(table) == ["y", "group"]
    assert_array_equal(table["y"], [1.5, np.nan, -2])
    assert list(table["group"]) == ["case", "control", "case"]


def test_files_without_a_header_keep_their_first_sample(read):
    assert read("a\tx\nb\ty\nc\tx\n")["label"].to_dict() == {"a": "x", "b": "y", "c": "x"}
    assert list(read("a,0.5\nb,2\n").index) == ["a", "b"]
    assert list(read("a,x\nb,y\n", sample_ids=["a"]).index) == ["a", "b"]
    assert read("f a 1\nf b 2\n", sample_ids=["b"])["PHENO1"].to_dict() == {"a": 1, "b": 2}


def test_minus_nine_among_its_neighbours_is_a_measurement(read):
    assert list(read("id,y\na,-9\nb,-8.2\n")["y"]) == [-9, -8.2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "001,3,case\n", "repeated: '001'"),
        (CLEAN + "x,3\n", "'x' has 2 fields"),
        (CLEAN.replace("group", "y"), "headings are repeated"),
        ("sample,y\n", "no samples"),
    ],
)
def test_faults_name_the_file_and_the_cause(read, text, cause):
    with pytest.raises(ValueError, match=rf"y\.txt: .*{cause}"):
        read(text)


def column(read, *values, **options):
    return read("id\ty\n" + "".join(f"s{k}\t{v}\n" for k, v in enumerate(values)), **options)["y"]


@pytest.mark.parametrize(
    "mark",
    [
        *("[Not Available]", "[Discrepancy]", "--", "'--", "-", "–", "?", "Unknown", "n.a."),
        *("not\xa0reported", "#DIV/0!", "<NA>", "missing: not collected", "-999", "−999", "-99"),
    ],
)
def test_marks_of_missing_values_are_named(read, mark):
    with pytest.warns(ReadingNote, match=re.escape(f"{mark!r} (1 in 'y')")):
        assert_array_equal(column(read, 1.5, mark, 20), [1.5, np.nan, 20])
    assert list(column(read, "a", mark, "b").isna()) == [False, True, False]


@pytest.mark.parametrize(
    ("values", "n_missing"),
    [
        ([23.1, "-999.0", -888, 30], 2),
        ([60, 999, 999, 300], 2),
        ([23, 9999, 30], 1),
        ([0, 1, 9, 9], 2),
        ([-999, -870, 5], 0),
        ([3, 999, 150], 0),
        ([99, 99, 70, 45], 0),
        ([0, 99, 0, 99], 0),
        ([0, 1, 3, 9, 9], 0),
        (["+", "-", "-"], 0),
        (["[low]", "[high]", "[Unknown]"], 1),
        (["None", "ND", "[0,5]"], 0),
    ],
)
def test_a_code_is_missing_only_where_it_can_be_no_value(read, values, n_missing):
    assert column(read, *values).isna().sum() == n_missing


def test_the_user_s_marks(read):
    assert_array_equal(column(read, 2, "-1.0", "QNS", na=[-1, "qns"]), [2, np.nan, np.nan])
    assert list(column(read, "EU", "NA", "unknown", not_na=["NA", "unknown"]).isna()) == 3 * [False]
    assert list(column(read, 2, -999, not_na=[-999])) == [2, -999]


def test_marks_in_the_annotations_of_an_h5ad_file(tmp_path):
    import anndata

    grade = pd.Categorical(["low", "unknown", "high"], ["low", "high", "unknown"], ordered=True)
    obs = pd.DataFrame({"grade": grade, "age": [50, 60, -999]}, index=list("abc"))
    anndata.AnnData(obs=obs).write_h5ad(tmp_path / "x.h5ad")
    table = read_table(tmp_path / "x.h5ad")
    assert list(table["grade"].cat.categories) == ["low", "high"]
    assert_array_equal(table["age"], [50, 60, np.nan])


def test_declared_types_make_numbers_categories(read):
    qiime = read("sample-id\ty\trun\n#q2:types\tnumeric\tcategorical\na\t1\t1\nb\t2\t3\n")
    oxford = read("ID y run\n0 P D\na 1 1\nb 2 3\n")
    for table in qiime, oxford:
        assert table["y"].to_dict() == {"a": 1, "b": 2}
        assert list(table["run"].cat.categories) == [1, 3]


@pytest.mark.parametrize(
    "text",
    [
        "case_id,submitter_id,2023\nu1,a,1.5\nu2,b,2\nu3,c,3\n",
        "project,aliquot,2023\np,a,1.5\np,b,2\np,c,3\n",
        "line,2022,2023\na,0,1.5\nb,0,2\nc,0,3\n",
        "\ta\tb\tc\n2023\t1.5\t2\t3\nsex\tF\tM\tF\n",
        "#chr\tstart\tend\tgene_id\ta\tb\tc\n1\t5\t6\t2023\t1.5\t2\t3\n",
    ],
)
def test_the_matrix_s_ids_show_the_layout(read, text):
    assert read(text, sample_ids=list("abz"))["2023"].to_dict() == {"a": 1.5, "b": 2, "c": 3}


def test_further_header_rows_are_no_samples(read):
    text = "uuid,bar,y\nuuid,bar,y\nCDE:,CDE:2,CDE:1\nu1,a,1.5\nu2,b,-999\nu3,c,2\n"
    joined = join_samples(matrix_of("abc"), read(text, sample_ids=list("abc")), ["y"])
    assert joined.traits["y"].to_dict() == {"a": 1.5, "c": 2}


def test_measurements_are_not_taken_for_numbered_samples(read):
    assert list(read("line,rank\na,2\nb,1\n", sample_ids=["1", "2"]).index) == ["a", "b"]


def test_a_repeated_characteristic_of_geo_is_kept(read):
    key = "!Sample_characteristics_ch1"
    table = read(f"!Sample_geo_accession\tG1\tG2\n{key}\tt: a\tt: b\n{key}\tt: c\tt: d\n")
    assert table.to_dict("list") == {"t": ["a", "b"], "t.1": ["c", "d"]}


@pytest.mark.parametrize(
    ("event", "censored"),
    [
        *[(1.0, 0.0), (True, False), ("Yes", "no"), ("Dead", "Alive"), ("event", "censored")],
        *[("1:DECEASED", "0:LIVING"), ("Recurred/Progressed", "DiseaseFree")],
        ("relapse", "no relapse"),
    ],
)
def test_plain_codes_of_events(event, censored):
    assert list(decode_events([event, censored, event], "status", "")) == [True, False, True]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *[("status", [1, 2]), ("status", [0, 1, 2]), ("status", [-1, 1]), ("status", [0, 1.5])],
        *[("status", ["dead", "transplant"]), ("CNSR", [0, 1]), ("is_alive", ["no", "yes"])],
    ],
)
def test_other_codes_of_events_must_be_named(name, values):
    with pytest.raises(ValueError, match="say which"):
        decode_events(values, name, "say which")
    assert list(np.flatnonzero(decode_events(values, name, "", [str(values[1])]))) == [1]
    with pytest.raises(ValueError, match="never 'x'"):
        decode_events(values, name, "", ["x"])


def fam(*phenotypes):
    return "".join(f"f s{k} 0 0 1 {value}\n" for k, value in enumerate(phenotypes))


def test_fam_codes(read):
    assert_array_equal(read(fam(1, 2, 0, -9), "g.fam")["PHENO1"], [0, 1, np.nan, np.nan])
    assert_array_equal(read(fam(1, 2, 0, -9, 3), "g.fam")["PHENO1"], [1, 2, 0, np.nan, 3])
    with pytest.warns(UserWarning, match="coded 0/1"):
        assert_array_equal(read(fam(0, 1, -9), "g.fam")["PHENO1"], [0, 1, np.nan])


def test_psam_codes(read):
    table = read("#IID\tSEX\tsick\tsite\na\t2\t2\tx\nb\t0\t1\tNONE\n", "g.psam")
    assert_array_equal(table[["SEX", "sick"]], [[2, 1], [np.nan, 0]])
    assert list(table["site"].isna()) == [False, True]


def test_psam_spellings_of_sex_and_of_missing_values(read):
    rows = ["a 1 0.5", "b M Na", "c m NAN", "d 2 1.5", "e F nA", "f U 2.5", "g 3 3.5"]
    table = read("\n".join(["#IID SEX height", *rows]), "g.psam")
    assert_array_equal(table["SEX"], [1, 1, 1, 2, 2, np.nan, np.nan])
    assert_array_equal(table["height"], [0.5, np.nan, np.nan, 1.5, np.nan, 2.5, 3.5])


def test_cls(read):
    assert list(read("3 2 1\n# A B\n0 1 0\n", "y.cls", sample_ids=IDS)["class"]) == list("ABA")
    with pytest.raises(ValueError, match="differently"):
        read("3 2 1\n# A B\n1 0 0\n", "y.cls", sample_ids=IDS)
    with pytest.raises(ValueError, match="the matrix has 2"):
        read("3 2 1\n# A B\n0 1 0\n", "y.cls", sample_ids=IDS[:2])
    with pytest.raises(ValueError, match="no sample ids"):
        read("3 2 1\n# A B\n0 1 0\n", "y.cls")


def test_join_pairs_by_id_and_counts(read):
    phenotypes = read("id,y,unused\nz,9,\nh,8,\ng,7,\nf,6,\nd,-9,\nc,,\nb,NA,\na,1,\n")
    covariates = read("id,sex\nh,F\na,M\ng,NA\n")
    joined = join_samples(matrix_of("abcdefgh"), phenotypes, ["y"], covariates)
    assert_array_equal(joined.X, [[0], [7]])
    assert joined.traits["y"].to_dict() == {"a": 1, "h": 8}
    assert list(joined.covariates["sex"]) == ["M", "F"]
    assert joined.describe() == (
        "2 samples used; 1 dropped: not in the phenotype table; 3 dropped: missing phenotype; "
        "1 dropped: not in the covariate table; 1 dropped: missing covariate; "
        "1 in the phenotype table but not in the matrix"
    )


def test_join_can_keep_samples_that_have_some_traits(read):
    table = read("id,y,z\na,1,\nb,,\nc,,2\n")
    assert list(join_samples(matrix_of("abc"), table, keep_missing_traits=True).rows) == [0, 2]


def test_join_errors(read):
    table = read(CLEAN)
    with pytest.raises(ValueError, match="share no sample id"):
        join_samples(matrix_of("ab"), table)
    with pytest.raises(ValueError, match=r"no column 'Y'.*'y', 'group'"):
        join_samples(matrix_of(IDS), table, ["Y"])
    with pytest.raises(ValueError, match="no sample is left"):
        join_samples(matrix_of(["1e5"]), table)
    with pytest.raises(ValueError, match="no sample ids"):
        join_samples(Matrix(np.ones((3, 1))), table)


def test_a_typing_error_does_not_turn_numbers_into_classes(read):
    table = read("id,y\na,1\nb,2\nc,3\nd,4\ne,5\nf,6 kg\n")
    with pytest.raises(ValueError, match="sample 'f' has '6 kg'"):
        join_samples(matrix_of("abcdef"), table)
    assert list(join_samples(matrix_of("ab"), table).traits["y"]) == [1, 2]


def test_a_capital_does_not_make_another_class(read):
    with pytest.raises(ValueError, match="'case', 'Case'"):
        join_samples(matrix_of("abc"), read("id,y\na,case\nb,Case\nc,control\n"))


def test_zero_one_two_in_a_plink_table_needs_a_decision(read):
    X, table = matrix_of("abc"), read("FID IID y\nf a 0\nf b 1\nf c 2\n")
    with pytest.raises(ValueError, match="zero_is_missing"):
        join_samples(X, table)
    assert join_samples(X, table, zero_is_missing=True).dropped == {"missing phenotype": 1}
    assert join_samples(X, table, zero_is_missing=False).n_used == 3


@pytest.mark.parametrize(
    ("matrix", "table", "trait", "n_used", "n_values"),
    [
        ("biobase/exprsData.txt", "biobase/pData.txt", "type", 26, 2),
        ("gct/*.gct", "gct/*.cls", "class", 48, 2),
        ("geo/*.gz", "geo/*.gz", "event indicator", 61, 2),
        ("h5ad/*.h5ad", "h5ad/*.h5ad", "phase", 700, 3),
        ("r_write_table/*.gz", "r_write_table/*.txt", "label", 184, 6),
        ("plink1_hapmap3/*.bed", "plink1_hapmap3/rel*.txt", "population", 957, 11),
        ("plink2_1kg/*.pgen", "plink2_1kg/*.psam", "SuperPop", 2504, 5),
        ("plink_regenie/*.bed", "plink_regenie/phenotype_bin.txt", "Y1", 500, 2),
    ],
)
def test_public_files_join(shared_data, matrix, table, trait, n_used, n_values):
    matrix, table = (next((shared_data / "formats").glob(name)) for name in (matrix, table))
    X = read_plink(matrix) if matrix.suffix in (".bed", ".pgen") else read_matrix(matrix)
    joined = join_samples(X, read_table(table, sample_ids=X.sample_names), [trait])
    assert (joined.n_used, joined.traits[trait].nunique()) == (n_used, n_values)
