import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bgen import BgenWriter
from genotype_support import random_dosages, write_bed, write_vcf
from numpy.testing import assert_allclose, assert_array_equal

from bregsparse import BregmanRegressor
from bregsparse.io import genotype_files, join_samples, read_genotypes, read_table

NAN = np.nan


def write_imputed(path, n=80, p=40):
    """The first variants are hard calls. Returns the dosages."""
    rng = np.random.default_rng(0)
    dosages = random_dosages(n, p, missing=0.03)
    dosages[:, 5:] = (0.7 * dosages[:, 5:] + rng.uniform(0, 0.6, (n, p - 5))).round(3)
    fields = np.where(np.isnan(dosages), ".", dosages.astype(str)).T
    places = [f"{1 + 2 * j // p} {100 * j + 100} v{j} A G" for j in range(p)]
    write_vcf(path, [f"{at} DS {' '.join(row)}" for at, row in zip(places, fields, strict=True)])
    return dosages


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("--make-pgen", "g.pgen"),
        ("--export bgen-1.3 ref-first bits=16", "g.bgen"),
        ("--export bgen-1.1 ref-first", "g.bgen"),
        ("--export vcf bgz vcf-dosage=DS", "g.vcf.gz"),
        ("--export vcf vcf-dosage=GP", "g.vcf"),
        ("--export bcf vcf-dosage=DS", "g.bcf"),
    ],
)
def test_every_format_gives_the_model_of_its_dosages(plink2, monkeypatch, flags, name):
    monkeypatch.setattr(genotype_files, "_DOSAGES_PER_BLOCK", 240)
    dosages = write_imputed("source.vcf")
    plink2(f"--vcf source.vcf dosage=DS {flags} --out g")
    genotypes = pickle.loads(pickle.dumps(read_genotypes(name)))
    assert_allclose(genotypes.to_numpy(impute=False), dosages, atol=2e-4)
    assert genotypes.variants.iloc[7].tolist() == ["1", "v7", 800, "G", "A"]

    view, values = genotypes[10:], dosages[10:]
    values = np.where(np.isnan(values), np.nanmean(values, axis=0), values)
    y = 2 * values[:, 7] - values[:, 2] + np.random.default_rng(1).normal(0, 0.3, 70)
    model, expected = BregmanRegressor().fit(view, y), BregmanRegressor().fit(values, y)
    assert list(model.selected_) == [2, 7]
    assert_allclose(model.coef_, expected.coef_, atol=1e-3)
    assert_allclose(model.predict(view), expected.predict(values), atol=2e-3)

    region = read_genotypes(name, region=["chr2:2,200-2400", "1:-200", "2:2300-2400"])
    assert list(region.feature_names) == ["v0", "v1", "v21", "v22", "v23"]
    assert_allclose(region.in_memory().to_numpy(False), dosages[:, [0, 1, 21, 22, 23]], atol=2e-4)
    with pytest.raises(ValueError, match="no variants in '3'"):
        read_genotypes(name, region="3")


def test_one_locus_in_three_formats_gives_one_model(shared_data):
    folder = shared_data / "formats/locus_1kg"
    models = []
    for suffix in "bed", "vcf.gz", "bgen":
        genotypes = read_genotypes(folder / f"EUR.{suffix}")
        data = join_samples(
            genotypes, read_table(folder / "EUR.pheno", sample_ids=genotypes.sample_names)
        )
        models.append(BregmanRegressor().fit(data.X, data.traits.iloc[:, 0]))
    bed = read_genotypes(folder / "EUR")
    for model in models[1:]:
        assert_allclose(
            model.inclusion_probabilities_, models[0].inclusion_probabilities_, atol=1e-4
        )
        assert_allclose(model.predict(bed), models[0].predict(bed), atol=1e-4)


@pytest.mark.parametrize("name", ["example.8bits", "example.16bits.zstd"])
def test_public_bgen_files_agree_with_plink2(shared_data, plink2, name):
    shutil.copy(shared_data / f"formats/bgen/{name}.bgen", "g.bgen")
    plink2("--bgen g.bgen ref-last --export Av")  # which counts REF
    expected = pd.read_csv("plink2.traw", sep="\t").iloc[:, 6:].T
    assert_allclose(read_genotypes("g.bgen").to_numpy(impute=False), expected, atol=1e-3)


@pytest.mark.parametrize("suffix", ["bgen", "vcf"])
def test_mixed_ploidy_and_several_alleles(shared_data, suffix):
    path = shared_data / f"formats/bgen/complex.{suffix}"
    with pytest.raises(ValueError, match="ploidy of 3"):
        read_genotypes(path).to_numpy()
    dosages = read_genotypes(path, region=["1:1-4", "1:9-9"]).to_numpy().T
    assert dosages[:5].tolist() == [
        [0, 0, 0, 1],
        [0, 0, 0, 2],
        [0, 2, 0, 1],
        [0, 0, 1, 0],
        [0, 0, 0, 1],
    ]
    assert dosages[5:].sum(axis=1).tolist() == [1, 0, 0, 2, 1, 2, 0]


def test_the_fields_of_a_vcf_file(tmp_path):
    records = {
        "X 1 a A G GT 0 1 0|1 ./.": [[0, 2, 1, NAN]],
        "X 2 b A G GT:DS 0:0.25 1:1 0/1:1.25 0/1:.": [[0.5, 2, 1.25, 1]],
        "X 3 c A G,T GT:DS 0/2:0,0.75 1/1:2,0 0/. 1/2": [[0, 2, NAN, 1], [0.75, 0, NAN, 1]],
        "X 4 d A G GT:GP 0:0.75,0.25 1/1:0,0.5,0.5 0/1:. .:.": [[0.5, 1.5, 1, NAN]],
        "X 5 e A G GT:GP 0/0:0,30,90 1/1:90,30,0 0/1:9,0,9 0/0:0,3,9": [[0, 2, 1, 0]],
        "X 6 f A . GT 0/0 0/0 0/0 .": [[0, 0, 0, NAN]],
    }
    genotypes = read_genotypes(write_vcf(tmp_path / "g.vcf", records))
    assert_array_equal(genotypes.to_numpy(impute=False).T, np.vstack(list(records.values())))


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ("1 9 b A G DS 0 2.5", "1:9: its DS is not between"),
        ("1 9 b A G GT 0/0 0/2", "1:9: a call names an allele"),
        ("1 9 b A G,T DS 0 1", "one value for each ALT"),
        ("1 9 b A G GT 0/0", "damaged or truncated|1:9"),
        ("1 9 b A G XX 1 2", "none of the fields"),
    ],
)
def test_a_faulty_vcf_record_is_named(tmp_path, record, cause):
    with pytest.raises(ValueError, match=rf"g\.vcf: .*({cause})"):
        read_genotypes(write_vcf(tmp_path / "g.vcf", ["1 5 a A G GT 0/0 0/1", record]))


@pytest.mark.parametrize("name", ["g.bgen", "g.vcf.gz", "g.bcf"])
@pytest.mark.parametrize("share", [0, 0.05, 0.8])
def test_truncated_files_are_refused(plink2, name, share):
    write_imputed("source.vcf")
    form = {"g.bgen": "bgen-1.2", "g.vcf.gz": "vcf bgz", "g.bcf": "bcf"}[name]
    plink2(f"--vcf source.vcf dosage=DS --export {form} --out g")
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match=name):
        read_genotypes(name).to_numpy()


def write_bgen(path, samples):
    with BgenWriter(path, 2, samples) as writer:
        for chromosome, position in ("chr1", 5), ("chr2", 5), ("chr2", 9):
            calls = np.eye(3)[[0, position % 3]]
            writer.add_variant(
                "", f"{chromosome}_{position}", chromosome, position, ["A", "G"], calls
            )
    return path


def test_a_bgen_file_with_an_index_and_a_sample_file(tmp_path):
    path = write_bgen(tmp_path / "g.bgen", ["a", "b"])
    genotypes = read_genotypes(path, region="2:1-5")
    assert (list(genotypes.feature_names), genotypes.to_numpy().tolist()) == (
        ["chr2_5"],
        [[0], [2]],
    )
    for rows, cause in ("f b 0 1\nf a 0 2\n", "another order"), ("f a 0 1\n", "lists 1 samples"):
        (tmp_path / "g.sample").write_text(f"ID_1 ID_2 missing sex\n0 0 0 D\n{rows}")
        with pytest.raises(ValueError, match=cause):
            read_genotypes(path)
    with pytest.raises(ValueError, match="names no samples"):
        read_genotypes(write_bgen(tmp_path / "bare.bgen", None))
    (tmp_path / "g.sample").write_text("ID sex\n0 D\nx 1\ny 2\n")
    genotypes = read_genotypes(tmp_path / "bare.bgen", sample_file=tmp_path / "g.sample")
    assert genotypes.samples.to_numpy().tolist() == [["x", "1"], ["y", "2"]]


def test_ids_that_plink_joined_find_their_rows(plink2):
    write_bed("g", random_dosages(3, 2), fid=list("fgh"), iid=list("123"), chromosome=["1"] * 2)
    plink2("--bfile g --export vcf --out g")
    Path("y.txt").write_text("FID IID y\nh 3 0.5\nf 1 1.5\n")
    joined = join_samples(read_genotypes("g.vcf"), read_table("y.txt"))
    assert joined.traits["y"].to_dict() == {"f_1": 1.5, "h_3": 0.5}


@pytest.mark.skipif(not shutil.which("tabix"), reason="tabix is not installed")
@pytest.mark.parametrize("flags", [[], ["--csi"]])
def test_an_index_finds_a_region_without_reading_the_rest(tmp_path, flags):
    records = ["chr1 5 a A G GT 0/1", "chr2 5 b ATTTT A GT 0/1", "chr2 7 c A G GT 1/1"]
    write_vcf(tmp_path / "g.vcf", [*records, "chr3 5 faulty A G GT 7/7"])
    subprocess.run(["bgzip", tmp_path / "g.vcf"], check=True)
    subprocess.run(["tabix", *flags, tmp_path / "g.vcf.gz"], check=True)
    assert list(read_genotypes(tmp_path / "g", region=["2:6-", "1"]).feature_names) == ["a", "c"]


def test_a_prediction_decodes_only_the_variants_that_it_needs(tmp_path, monkeypatch):
    dosages = write_imputed(tmp_path / "g.vcf")
    y = np.nan_to_num(dosages[:, 7]) + np.random.default_rng(0).normal(0, 0.2, 80)
    model = BregmanRegressor(background=False, posterior=False)
    expected = model.fit(G := read_genotypes(tmp_path / "g.vcf"), y).predict(G)
    monkeypatch.setattr(genotype_files, "decoded_design", None)
    assert_array_equal(model.predict(read_genotypes(tmp_path / "g.vcf")), expected)
