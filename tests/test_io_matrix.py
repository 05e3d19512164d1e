import bz2
import gzip
import lzma
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.io import mmwrite
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

from bregsparse.io import Matrix, ReadingNote, opening, read_matrix, text_numbers

CLEAN = "sample,a,b,c\ns1,1.5,-2,3\ns2,4,5e-1,6\ns3,7,8,9.25\n"
VALUES = np.array([[1.5, -2, 3], [4, 0.5, 6], [7, 8, 9.25]])
SAMPLES, FEATURES = ["s1", "s2", "s3"], ["a", "b", "c"]
R_STYLE = '"a" "b" "c"\n"s1" 1.5 -2 3\n"s2" 4 0.5 6\n"s3" 7 8 9.25\n'
GENES_IN_ROWS = "{}\ts1\ts2\ts3\na\t1.5\t4\t7\nb\t-2\t.5\t8\nc\t3\t6\t9.25\n"


@pytest.fixture(params=["whole", "in blocks"])
def read(request, tmp_path, monkeypatch):
    if request.param == "in blocks":
        monkeypatch.setattr(text_numbers, "_BLOCK_CHARACTERS", 5)

    def read(content, name="x.txt", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_matrix(tmp_path / name, **options)

    return read


def assert_is_clean(matrix, samples=SAMPLES):
    assert list(matrix.sample_names) == samples
    assert list(matrix.feature_names) == FEATURES
    assert_array_equal(matrix, VALUES)


SPELLINGS = {
    "comma": CLEAN,
    "tab": CLEAN.replace(",", "\t"),
    "semicolon": CLEAN.replace(",", ";"),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal comma": re.sub(r"(\d)\.(\d+)", r'"\1,\2"', CLEAN.replace("1.5", "1.50")),
    "signs and exponents": CLEAN.replace(",3", ",+3.").replace(",7", ",.7E+1"),
    "space": CLEAN.replace(",", " "),
    "aligned": CLEAN.replace(",", "   ").replace("\n", " \n "),
    "space after comma": CLEAN.replace(",", ", "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "commented header, trailing delimiter": "#" + CLEAN.replace("\n", ",\n"),
    "quotes": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Expression, batch 2\n\n" + CLEAN,
    "padded title": "Expression,,,\nDate,2020,,\n" + CLEAN,
    "title of as many words": "my own expression data\n" + CLEAN.replace(",", " "),
    "comments": "# one, two, three, four\n#x\n" + CLEAN + "# end\n",
    "commented header": "# note\n#" + CLEAN,
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter in rows": CLEAN.replace("\n", ",\n").replace("c,", "c"),
    "r": R_STYLE,
    "r with title": "Counts\n" + R_STYLE,
    "pandas": CLEAN.removeprefix("sample"),
    "row numbers": ",sample,a,b,c\n0,s1,1.5,-2,3\n1,s2,4,0.5,6\n2,s3,7,8,9.25\n",
    "total row": CLEAN + "Total,12.5,6.5,18.25\n",
    "genes in rows": GENES_IN_ROWS.format("x"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_give_the_clean_result(read, spelling):
    assert_is_clean(read(SPELLINGS[spelling], sample_ids=["s3", "s1", "other"]))


def test_gzip(read):
    packed = gzip.compress(CLEAN.encode())
    assert_is_clean(read(packed, "x.csv.gz"))
    with pytest.raises(ValueError, match=r"x\.csv\.gz.*truncated"):
        read(packed[:-12], "x.csv.gz")


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdin")
def test_a_pipe_loses_no_row():
    text = "sample,a,b\n" + "".join(f"s{i},{i:07},0.125\n" for i in range(5000))
    code = "from bregsparse.io import read_matrix as read; print(*read('/dev/stdin').values[:, 0])"
    done = subprocess.run([sys.executable, "-c", code], input=text, text=True, capture_output=True)
    assert_array_equal(np.array(done.stdout.split(), dtype=float), np.arange(5000))


def test_numbers_are_read_to_the_last_bit(read):
    values = np.random.default_rng(0).normal(size=(50, 4)) * [1e-300, 1e-5, 1, 1e200]
    frame = pd.DataFrame(values).add_prefix("g").rename_axis("sample")
    assert_array_equal(read(frame.to_csv()), values)


@pytest.mark.parametrize("missing", ["NA", "", "NaN", " NA ", "null", "#N/A"])
def test_missing_values_become_nan(read, missing):
    matrix = read(f"sample,a,b\ns1,{missing},2\ns2,3,{missing}\n")
    assert_array_equal(matrix, [[np.nan, 2], [3, np.nan]])


def test_names_stay_text_and_distinct(read):
    matrix = read(
        "sample,SEPT2,SEPT2,SEPT2.1,=1+1,<script>,NA,\n"
        + "".join(f"{name},1,2,3,4,5,6,7\n" for name in ["001", "1", "1e5", "NA", '"a,b"'])
    )
    assert list(matrix.sample_names) == ["001", "1", "1e5", "NA", "a,b"]
    expected = ["SEPT2", "SEPT2.2", "SEPT2.1", "=1+1", "<script>", "NA", "column8"]
    assert list(matrix.feature_names) == expected


def test_a_quoted_name_may_span_lines(read):
    assert_is_clean(read(CLEAN.replace("s2", '"s\n2"')), ["s1", "s\n2", "s3"])


def test_quoted_names_may_span_lines_in_a_long_table(tmp_path):
    names = [f"a sample with a long name\n{row}" for row in range(60_000)]
    rows = "".join(f'"{name}",{row},1\n' for row, name in enumerate(names))
    (tmp_path / "x.csv").write_text("sample,a,b\n" + rows)
    matrix = read_matrix(tmp_path / "x.csv")
    assert list(matrix.sample_names) == names
    assert matrix.values[:, 0].tolist() == list(range(60_000))


def test_orientation(read):
    unclear = GENES_IN_ROWS.format("id")
    with pytest.raises(ValueError, match="samples_in"):
        read(unclear)
    with pytest.raises(ValueError, match="samples_in"):
        read(unclear, sample_ids=["s1", "a"])
    assert_is_clean(read(unclear, samples_in="columns"))
    assert_is_clean(read(unclear, feature_names=["b"]))
    assert_is_clean(read(GENES_IN_ROWS.format("Gene ID")))
    assert_is_clean(read(GENES_IN_ROWS.format("sample"), sample_ids=SAMPLES))
    xena = read("sample\tx\ty\nACTB\t1\t2\nGAPDH\t3\t4\nTP53\t5\t6\n")
    assert list(xena.sample_names) == ["x", "y"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no data"),
        ("sample,a,b\n", "no values"),
        (CLEAN.replace("s2", "s1"), "repeated: 's1'"),
        (CLEAN.replace("s2", ""), "no id"),
        (CLEAN.replace(",6", ""), "line 3 has 3 fields"),
        (CLEAN.replace("s2", '"s2').replace("s3", 's3"'), "line 3 has 1 fields"),
        (CLEAN.replace(",", " ").replace(" 5e-1", " "), "line 3 has 3 fields"),
        (CLEAN.replace(",6", ",6,7"), "line 3 has 5 fields"),
        (CLEAN.replace("s2,4,5e-1,6", "s2"), "line 3 has 1 fields"),
        (CLEAN.replace("s2,4,5e-1,6", '"s2,4'), "line 3 has 1 fields"),
        (CLEAN.replace("5e-1,6", '"5,000"'), "line 3 has 3 fields"),
        (CLEAN.replace(",6", ',"6,000"'), "line 3, column 'c': '6,000'"),
        (CLEAN.replace(",6", ",6e"), "line 3, column 'c': '6e'"),
        (CLEAN.replace(",6", ",-"), "line 3, column 'c': '-'"),
        (CLEAN.replace(",6", ",6µ"), "line 3, column 'c': '6µ'"),
        (CLEAN.replace(",6", ",6 mg"), "line 3, column 'c': '6 mg'"),
        (CLEAN.replace(",6", ",6\x001"), "not text"),
        (CLEAN.replace(",", "\t").replace("6", "6,000"), "'6,000' is not a number"),
        (CLEAN.partition("\n")[2], "no header"),
        (CLEAN.replace("sample,a,b,", ""), "no header"),
        ("a,sample\n5,1\n7,2\n", "must be the first column"),
        ("a,b\n0.5,1\n0.7,2\n", "measurements"),
        (b"##fileformat=VCFv4.2\n#CHROM\tPOS\n", "a VCF file"),
        ("#1.2\n3\t1\nName\tDescription\ts\ng\td\t1\n", "declares 3 rows"),
        ("!Series_title\tx\n!series_matrix_table_begin\nID_REF\ts\ng\t1\n", "truncated"),
        ("!series_matrix_table_begin\nID_REF\ts\n!series_matrix_table_end\n", "supplementary"),
    ],
)
def test_faults_name_the_file_and_the_cause(read, text, cause):
    with pytest.raises(ValueError, match=rf"x\.txt: .*{cause}"):
        read(text, samples_in="rows")


def annotated(header, annotation):
    rows = [
        "\t".join([gene, annotation, *map(str, VALUES[:, column])])
        for column, gene in enumerate(FEATURES)
    ]
    return "\n".join([header, *rows])


def test_feature_counts(read):
    bams = [f"out/{name}.bam" for name in SAMPLES]
    header = "# Program:featureCounts\nGeneid\tChr\tStart\tEnd\tStrand\tLength\t" + "\t".join(bams)
    text = annotated(header, "1;1\t10;30\t20;40\t+;+\t22")
    assert_is_clean(read(text), samples=bams)
    assert_is_clean(read(text, sample_ids=["s2"]))


def test_annotation_columns_are_not_samples(read):
    assert_is_clean(read(annotated("gene_id\tgene_name\ts1\ts2\ts3", "a name")))
    gct = "#1.3\n3\t3\t2\t1\nid\tx\ty\ts1\ts2\ts3\nage\tna\tna\t30\t40\t50"
    assert_is_clean(read(annotated(gct, "1\t2")))


def test_plink_raw(read):
    rows = [
        f"f {name} 0 0 1 -9 {a} {b} {c}" for name, (a, b, c) in zip(SAMPLES, VALUES, strict=True)
    ]
    assert_is_clean(read("\n".join(["FID IID PAT MAT SEX PHENOTYPE a b c", *rows])))


def test_a_missing_call_in_a_raw_file_takes_the_mean(read):
    text = "FID IID PAT MAT SEX PHENOTYPE a_A b_C c_T\n" + "".join(
        f"f s{k} 0 0 1 -9 {calls} NA\n" for k, calls in enumerate(["0 2", "NA 1", "1 1"])
    )
    with pytest.warns(ReadingNote, match="1 missing call|1 variant without"):
        assert_array_equal(read(text), [[0, 2], [0.5, 1], [1, 1]])
    assert np.isnan(read(text, impute_calls=False).values).sum() == 4


@pytest.mark.filterwarnings("ignore::bregsparse.io.ReadingNote")
@pytest.mark.parametrize("ids", [None, ["s1", "s3"]])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("#OTU ID|s1|s2|s3|taxonomy", "{}|{}|{}|{}|k__Bacteria; p__Firmicutes"),
        ("gene|s1|remark|s2|s3|Length", '{}|{}|"a|b"|{}|{}|1200'),
        ("gene|chr|biotype|s1|s2|s3", "{}|7|coding|{}|{}|{}"),
        ("#chr|start|end|phenotype_id|s1|s2|s3", "chr1|1|2|{}|{}|{}|{}"),
        ("#Chr|start|end|pid|gid|strand|s1|s2|s3", "1|1|2|{}|g|+|{}|{}|{}"),
        ("CHR|SNP|(C)M|POS|COUNTED|ALT|s1|s2|s3", "1|{}|0|5|A|G|{}|{}|{}"),
        (
            "Protein IDs|Intensity s1|LFQ intensity s1|LFQ intensity s2|LFQ intensity s3|Reverse",
            "{}|5|{}|{}|{}|+",
        ),
    ],
)
def test_annotation_anywhere_is_left_out(read, header, row, ids):
    rows = [row.format(name, *VALUES[:, k]) for k, name in enumerate(FEATURES)]
    assert_is_clean(read("\n".join([header, *rows]).replace("|", "\t"), sample_ids=ids))


def test_totals_and_taxonomies_in_other_layouts(read):
    bed = "#chr,start,end,gene_id,s1,s2\n1,1,2,a,1,2\n1,3,4,b,3,4\nTotal,4,6,,4,6\n"
    assert list(read(bed).feature_names) == ["a", "b"]
    with pytest.warns(ReadingNote, match="taxonomy"):
        assert_array_equal(
            read("#OTU ID,s1,s2,taxonomy\na,1,2,k; p\nb,3,4,k; q\n"), [[1, 3], [2, 4]]
        )


def test_the_ids_say_which_columns_must_be_numbers(read):
    text = "gene,s1,s2,s3,arm\na,1.5,4,7,1\nb,-2,.5,8,2\nc,3,6,9.25,Xq\n"
    with pytest.warns(ReadingNote, match="1 column of annotation: 'arm'"):
        assert_is_clean(read(text, sample_ids=SAMPLES))
    for ids in None, [*SAMPLES, "arm"]:
        with pytest.raises(ValueError, match="line 4, column 'arm'"):
            read(text, sample_ids=ids)


def test_features_are_never_taken_for_annotation(read):
    assert list(read("sample,length,width\ns1,1,2\ns2,3,4\n").feature_names) == ["length", "width"]
    with pytest.raises(ValueError, match="column 'v': 'AA' is not a number"):
        read("sample,a,v\ns1,1,AA\ns2,3,AG\n")


@pytest.mark.parametrize("name", ["__no_feature", "N_multimapping", "Unassigned_NoFeatures"])
def test_a_counter_s_summaries_are_no_features(read, name):
    with pytest.warns(ReadingNote, match=f"left out 1 .*{name}"):
        assert_is_clean(read(GENES_IN_ROWS.format("gene") + f"{name}\t9\t9\t9\n"))


def test_blank_and_repeated_names_use_the_id(read):
    rows = ["1-Mar,11", ",12", "1-Mar,13", "MYC,14", ","]
    text = "Hugo_Symbol,Entrez_Gene_Id,s1,s2\n" + "".join(f"{row},1,2\n" for row in rows)
    assert list(read(text).feature_names) == ["1-Mar@11", "12", "1-Mar@13", "MYC", "row5"]
    assert list(read("chr,start,end,s1,s2\n1,5,9,1,2\n").feature_names) == ["1:5:9"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("n_examined", [1 << 24, 64, 66])
def test_encodings(read, monkeypatch, encoding, n_examined):
    monkeypatch.setattr(opening, "_BYTES_EXAMINED", n_examined)
    names = [f"{name}{k}" for k in range(9) for name in ("Köln", "µ±°€", "ÄÖÜßéè")]
    text = "sample,a\n" + "".join(f"{name},1\n" for name in names)
    assert list(read(text.encode(encoding)).sample_names) == names


def test_other_compressions(read):
    assert_is_clean(read(bz2.compress(CLEAN.encode()), "x.csv.bz2"))
    assert_is_clean(read(lzma.compress(CLEAN.encode()), "x.csv.xz"))


def test_a_workbook(tmp_path):
    with pd.ExcelWriter(tmp_path / "x.xlsx") as book:
        frame = pd.DataFrame(VALUES, pd.Index([1, 2, 30], name="sample"), FEATURES)
        frame.to_excel(book, sheet_name="data", startrow=2, startcol=1)
        frame.rename({1: "x7"}).to_excel(book, sheet_name="old")
    with pytest.warns(ReadingNote, match="sheet 'data', and not 'old'"):
        assert_is_clean(read_matrix(tmp_path / "x.xlsx"), ["1", "2", "30"])
    with pytest.warns(ReadingNote, match="sheet 'old'"):
        assert read_matrix(tmp_path / "x.xlsx", sample_ids=["x7"]).sample_names[0] == "x7"


@pytest.mark.parametrize(
    ("name", "kind"), [("g.bgen", "BGEN"), ("g.vcf.gz", "VCF"), ("x.RDS", "R data")]
)
def test_a_format_that_is_not_read_is_named(read, name, kind):
    with pytest.raises(ValueError, match=f"{name}: it is an? {kind} file"):
        read(b"\x14\0\0\0", name)


@pytest.mark.parametrize("features", ["GSM1_features.tsv.gz", "GSM1_genes.tsv.gz"])
def test_matrix_market_with_barcodes_and_features(tmp_path, features):
    path = tmp_path / "GSM1_matrix.mtx.gz"
    with gzip.open(path, "wb") as handle:
        mmwrite(handle, sparse.coo_array(VALUES.T))
    (tmp_path / "GSM1_barcodes.tsv").write_text("s1\ns2\ns3\n")
    with pytest.raises(ValueError, match="needs barcodes and features"):
        read_matrix(path)
    (tmp_path / features).write_bytes(gzip.compress(b"E1\ta\nE2\tb\nE3\tc\n"))
    assert_is_clean(read_matrix(path))
    assert sparse.issparse(read_matrix(path).values)
    (tmp_path / "GSM1_barcodes.tsv").write_text("s1\ns2\n")
    with pytest.raises(ValueError, match=r"3 columns, but .*barcodes\.tsv 2"):
        read_matrix(path)


def test_npy_is_mapped(tmp_path):
    np.save(tmp_path / "x.npy", VALUES.astype(np.float32))
    matrix = read_matrix(tmp_path / "x.npy", samples_in="columns")
    assert isinstance(matrix.values, np.memmap)
    assert matrix.sample_names is None and matrix.feature_names is None
    assert_array_equal(matrix, VALUES.T)


@pytest.mark.parametrize("name", ["x.npy", "x.h5ad", "x.parquet", "x.xlsx", "x.mtx"])
def test_damaged_binary_files(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(ValueError, match=f"{name}: it cannot be read"):
        read_matrix(tmp_path / name)


def test_parquet(tmp_path):
    frame = pd.DataFrame(VALUES, pd.Index(SAMPLES, name="sample"), FEATURES)
    for layout in frame, frame.reset_index(), frame.T.rename_axis("gene"):
        layout.to_parquet(tmp_path / "x.parquet")
        assert_is_clean(read_matrix(tmp_path / "x.parquet"))


def test_a_missing_extra_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[h5ad\]"'):
        read_matrix(tmp_path / "x.h5ad")


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix, sparse.csc_array])
def test_indexing(storage):
    matrix = Matrix(storage(VALUES), SAMPLES, FEATURES)
    part = matrix[[2, 0], np.array([True, False, True])]
    assert_array_equal(part, VALUES[np.ix_([2, 0], [0, 2])])
    assert (list(part.sample_names), list(part.feature_names)) == (["s3", "s1"], ["a", "c"])
    assert_array_equal(matrix[-1], VALUES[-1:])
    assert matrix.take_samples([0, 1, 2]).values is matrix.values


def test_cross_validation():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 4)), rng.normal(size=30)
    assert_allclose(cross_val_score(Ridge(), Matrix(X), y), cross_val_score(Ridge(), X, y))


def test_reading_text_does_not_import_pandas(tmp_path):
    (tmp_path / "x.csv").write_text(CLEAN)
    code = "import sys, bregsparse as b; b.io.read_matrix('x.csv'); print('pandas' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.stdout.strip() == b"False"


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("biobase/exprsData.txt", (26, 500), {}),
        ("gct/Leukemia_hgu95av2.gct", (48, 12564), {"skiprows": 2}),
        ("geo/GSE19161_series_matrix.txt.gz", (61, 658), {"comment": "!"}),
        (
            "r_write_table/oligodendroglioma_expression_downsampled.counts.matrix.gz",
            (184, 10338),
            {},
        ),
    ],
)
def test_public_formats(shared_data, name, shape, options):
    path = shared_data / "formats" / name
    expected = pd.read_csv(path, sep="\t", index_col=0, **options).select_dtypes("number").T
    matrix = read_matrix(path)
    assert matrix.shape == shape
    assert list(matrix.sample_names) == list(expected.index)
    assert list(matrix.feature_names) == list(expected.columns)
    assert_array_equal(matrix, expected)


def test_public_sets(shared_data):
    paths = sorted(shared_data.glob("*/X.csv.gz"))
    assert paths
    for path in paths:
        fields = np.loadtxt(path, delimiter=",", dtype=object, skiprows=1, comments=None)
        matrix = read_matrix(path)
        assert_array_equal(matrix.sample_names, fields[:, 0])
        assert_allclose(matrix.values, fields[:, 1:].astype(float), rtol=1e-12)


@pytest.mark.filterwarnings("ignore")
def test_public_h5ad(shared_data):
    import anndata

    path = shared_data / "formats/h5ad/10x_pbmc68k_reduced.h5ad"
    expected, matrix, raw = (
        anndata.read_h5ad(path),
        read_matrix(path),
        read_matrix(path, layer="raw"),
    )
    assert_array_equal(matrix, expected.X)
    assert list(matrix.sample_names) == list(expected.obs_names)
    assert list(matrix.feature_names) == list(expected.var_names)
    assert sparse.issparse(raw.values) and (raw.values != expected.raw.X).nnz == 0
    with pytest.raises(ValueError, match="no layer 'counts'"):
        read_matrix(path, layer="counts")
