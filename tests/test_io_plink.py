import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed
from genotype_support import random_dosages, write_bed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

from bregsparse.io import ReadingNote, join_samples, read_plink, read_table


def write_variants(prefix, variants):
    """A file set with these "id position counted other" variants."""
    ids, positions, counted, other = zip(*map(str.split, variants), strict=True)
    properties = {"sid": ids, "bp_position": list(map(int, positions))}
    dosages = random_dosages(4, len(ids))
    return read_plink(write_bed(prefix, dosages, allele_1=counted, allele_2=other, **properties))


@pytest.mark.parametrize("n", range(1, 10))
def test_dosages_at_every_padding(tmp_path, n):
    dosages = random_dosages(n, 30)
    assert_array_equal(read_plink(write_bed(tmp_path / "g", dosages)).to_numpy(False), dosages)


@pytest.mark.parametrize("removed", range(4))
def test_public_files_agree_with_bed_reader(shared_data, tmp_path, removed):
    paths = sorted(shared_data.rglob("*.bed"))
    assert paths
    for path in paths:
        if removed:
            with open_bed(path) as whole:
                dosages = whole.read(np.s_[:-removed, :300])
            path = Path(f"{write_bed(tmp_path / path.stem, dosages)}.bed")
        genotypes = read_plink(path)
        with open_bed(path) as oracle:
            assert np.array_equal(genotypes.to_numpy(impute=False), oracle.read(), equal_nan=True)
            assert list(genotypes.sample_names) == list(oracle.iid)
            assert list(genotypes.feature_names) == list(oracle.sid)
            assert list(genotypes.variants["counted_allele"]) == list(oracle.allele_1)
            assert list(genotypes.variants["position"]) == list(oracle.bp_position)


def test_views_of_several_files(tmp_path):
    dosages = random_dosages(41, 20)
    first = write_bed(tmp_path / "g.chr1", dosages[:, :8], chromosome=["1"] * 8)
    second = write_bed(tmp_path / "g.chr2", dosages[:, 8:], chromosome=["2"] * 12)
    genotypes = read_plink([first, f"{second}.bed"])
    assert len(set(genotypes.feature_names)) == 20
    rows, columns = np.arange(40, 0, -2), [19, 0, 8, 7]
    view = genotypes[1:][rows - 1, ...].take_variants(columns)
    expected = dosages[np.ix_(rows, columns)]
    assert view.packed[0] is genotypes.packed[0] and not view.packed[0].flags.writeable
    assert list(view.variants["chromosome"]) == ["2", "1", "2", "1"]
    assert list(view.samples.index) == list(view.sample_names) == [f"iid{k + 1}" for k in rows]
    assert_allclose(
        view.to_numpy(), np.where(np.isnan(expected), np.nanmean(expected, 0), expected)
    )


def test_files_with_other_samples_are_refused(tmp_path):
    first = write_bed(tmp_path / "a", random_dosages(2, 3), iid=["x", "y"])
    second = write_bed(tmp_path / "b", random_dosages(2, 3), iid=["y", "x"])
    with pytest.raises(ValueError, match=r"b\.bed.*order"):
        read_plink([first, second])


def test_filter_counts_the_samples_of_the_view(tmp_path):
    dosages = random_dosages(60, 200)
    view = read_plink(write_bed(tmp_path / "g", dosages))[:30].filter(
        min_maf=0.123, max_missing=0.1
    )
    frequency = np.nanmean(dosages[:30], axis=0) / 2
    passing = (np.minimum(frequency, 1 - frequency) >= 0.123) & (np.isnan(dosages[:30]).sum(0) <= 3)
    assert_array_equal(view.variant_index, np.flatnonzero(passing))


def test_cross_validation(tmp_path):
    dosages = random_dosages(30, 5, missing=0)
    genotypes, y = read_plink(write_bed(tmp_path / "g", dosages)), np.arange(30) % 7
    assert_allclose(cross_val_score(Ridge(), genotypes, y), cross_val_score(Ridge(), dosages, y))


def test_pickles_by_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    genotypes = read_plink(write_bed("g", random_dosages(200, 2000)))[[5, 3]]
    pickled = pickle.dumps(genotypes)
    assert len(pickled) < 2000
    monkeypatch.chdir(tmp_path.parent)
    copy = pickle.loads(pickled)
    assert list(copy.sample_names) == ["iid6", "iid4"]
    assert copy.variants.equals(genotypes.variants)
    assert_array_equal(copy.packed[0], genotypes.packed[0])


def match(model, target):
    variants = model.variants
    found = target.match(variants["id"], variants["counted_allele"], variants["other_allele"])
    return [part.tolist() for part in found]


def test_match_by_id_and_alleles(tmp_path):
    model = write_variants(tmp_path / "a", [f"{name} 1 A G" for name in "abcdefg"])
    target = ["f 1 0 0", "e 1 0 A", "d 1 0 G", "c 1 A C", "b 1 G A", "a 9 A G"]
    indices, swapped = match(model, write_variants(tmp_path / "b", target))
    assert indices == [5, 4, -1, 2, 1, -1, -1]
    assert swapped == [False, True, False, False, True, False, False]
    assert match(model, write_variants(tmp_path / "c", ["z 1 A G"]))[0] == [-1] * 7


def test_match_repeated_ids(tmp_path):
    variants = [". 1 A G", ". 2 A G", "r 3 A G", "r 3 C G", "s 4 A G", "s 5 A G"]
    model = write_variants(tmp_path / "a", variants)
    assert len(set(model.feature_names)) == 6
    flipped = ["{0} {1} {3} {2}".format(*variant.split()) for variant in reversed(variants)]
    assert match(model, write_variants(tmp_path / "b", flipped)) == [[5, 4, 3, 2, 1, 0], [True] * 6]
    subset = write_variants(tmp_path / "c", variants[1::2])
    assert match(model, subset)[0] == [-1, 0, -1, 1, -1, 2]
    # Without a position, "s" could be either of two variants.
    assert match(subset, model)[0] == [1, 3, -1]


def test_ids_repeated_across_families_join_on_both(tmp_path):
    prefix = write_bed(tmp_path / "g", random_dosages(3, 2), fid=list("fgg"), iid=list("112"))
    (tmp_path / "y.txt").write_text("FID IID y\ng 2 0.5\ng 1 1.5\n")
    joined = join_samples(read_plink(prefix), read_table(tmp_path / "y.txt"))
    assert joined.traits["y"].to_dict() == {"g_1": 1.5, "g_2": 0.5}


def test_a_table_without_a_header_joins_on_both_ids(tmp_path):
    prefix = write_bed(tmp_path / "g", random_dosages(3, 2), fid=list("fgg"), iid=list("112"))
    (tmp_path / "y.txt").write_text("g 2 0.5\nf 1 1.5\n")
    genotypes = read_plink(prefix)
    table = read_table(tmp_path / "y.txt", sample_ids=genotypes.sample_names)
    assert join_samples(genotypes, table).traits["PHENO1"].to_dict() == {"f_1": 1.5, "g_2": 0.5}


def test_negative_positions_and_further_columns_of_a_bim_file(tmp_path):
    dosages = random_dosages(8, 3)
    prefix = write_bed(tmp_path / "g", dosages)
    (tmp_path / "g.bim").write_text("1 a 0 0 A G 7\n1 b 0 -5 A G 7\n1 c 0 9 C T 7\n")
    with pytest.warns(ReadingNote, match="1 variant at a negative position"):
        genotypes = read_plink(prefix)
    assert genotypes.variants.iloc[-1].tolist() == ["1", "c", 9, "C", "T"]
    assert_array_equal(genotypes.to_numpy(impute=False), dosages[:, [0, 2]])


def test_a_bed_file_that_has_changed_is_not_read(tmp_path):
    genotypes = read_plink(write_bed(tmp_path / "g", random_dosages(400, 200)))
    (tmp_path / "g.bed").write_bytes(b"")
    with pytest.raises(ValueError, match=r"g\.bed: it has changed"):
        genotypes.to_numpy()


def test_another_format_at_the_prefix_is_named(tmp_path):
    (tmp_path / "g.bgen").touch()
    for name in "g", "g.bgen":
        with pytest.raises(ValueError, match="a BGEN file"):
            read_plink(tmp_path / name)


@pytest.mark.parametrize("chromosomes", ["1 X Y MT", "1 23 24 26"])
def test_filters_keep_the_variants_that_plink2_keeps(plink2, chromosomes):
    dosages, sex = random_dosages(61, 400), np.arange(61) % 3
    dosages[sex == 2, 200:300] = np.nan
    write_bed("g", dosages, chromosome=np.repeat(chromosomes.split(), 100), sex=sex)
    plink2("--bfile g --maf 0.213 --geno 0.12 --write-snplist")
    kept = read_plink("g").filter(min_maf=0.213, max_missing=0.12)
    assert list(kept.feature_names) == Path("plink2.snplist").read_text().split()
    assert kept.variants["chromosome"].nunique() == 4
    plink2("--bfile g --mac 7 --write-snplist")
    kept = read_plink("g").filter(min_mac=7)
    assert list(kept.feature_names) == Path("plink2.snplist").read_text().split()


def test_every_alt_allele_is_counted_as_plink2_counts_it(plink2):
    calls = np.random.default_rng(0).integers(0, [[[4]], [[2]], [[3]]], (3, 30, 2))
    lines = ["##fileformat=VCFv4.2", "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT"]
    lines[1] += "".join(f" s{k}" for k in range(30))
    for k, alts in enumerate(["C,G,T", "C", "G,T"]):
        lines.append(
            f"1 {k + 1} v{k} A {alts} . . . GT " + " ".join(f"{a}/{b}" for a, b in calls[k])
        )
    Path("g.vcf").write_text("\n".join(lines).replace(" ", "\t") + "\n")
    plink2("--vcf g.vcf --make-pgen --freq counts --out g")
    genotypes = read_plink("g")
    expected = [(row == alt).sum(axis=1) for row in calls for alt in range(1, row.max() + 1)]
    assert_array_equal(genotypes.to_numpy().T, expected)
    counts = ",".join(pd.read_csv("g.acount", sep="\t")["ALT_CTS"]).split(",")
    assert list(genotypes.to_numpy().sum(axis=0)) == list(map(int, counts))
    assert list(genotypes.variants["counted_allele"]) == list("CGTCGT")
    assert match(genotypes, genotypes[:, ::-1])[0] == [5, 4, 3, 2, 1, 0]


def without_last_line(content):
    return b"".join(content.splitlines(keepends=True)[:-1])


@pytest.mark.parametrize(
    ("suffix", "damage", "cause"),
    [
        ("bed", lambda content: content[:-1], "truncated"),
        ("bed", lambda content: b"", "not a PLINK"),
        ("bed", lambda content: b"\x6c\x1b\x00" + content[3:], "sample-major"),
        ("bim", without_last_line, "wrong length"),
        ("bim", lambda content: content * 2, "wrong length"),
        ("bim", lambda content: content[:-4], "fewer than 6"),
        ("bim", lambda content: content[:-1] + b" x", "row 20 has more than 6"),
        ("bim", lambda content: content + b"1 rs1 0 12kb A C", "position is not a number"),
        ("bim", lambda content: b"", "no variants"),
        ("fam", without_last_line, "lost lines"),
        ("fam", lambda content: content * 2, "repeated"),
    ],
)
def test_damage_names_the_file_and_the_cause(tmp_path, suffix, damage, cause):
    prefix = write_bed(tmp_path / "g", random_dosages(11, 20))
    path = tmp_path / f"g.{suffix}"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=cause) as error:
        read_plink(prefix)
    assert path.name in str(error.value)


def test_a_missing_file_is_named(tmp_path):
    prefix = write_bed(tmp_path / "g", random_dosages(4, 2))
    (tmp_path / "g.bim").unlink()
    with pytest.raises(FileNotFoundError, match=r"g\.bim"):
        read_plink(prefix)


def test_random_damage_is_refused_or_harmless(tmp_path):
    rng = np.random.default_rng(0)
    clean = write_bed(tmp_path / "clean", random_dosages(10, 6))
    refused = 0
    for trial in range(300):
        for suffix in "bed", "bim", "fam":
            shutil.copy(f"{clean}.{suffix}", tmp_path / f"{trial}.{suffix}")
        path = tmp_path / f"{trial}.{rng.choice(['bed', 'bim', 'fam'])}"
        content = bytearray(path.read_bytes())
        start = rng.integers(len(content))
        noise = rng.choice(list(b'\0\n\r\t "#-.e9\xff'), rng.integers(4)).astype(np.uint8)
        content[start : start + rng.choice([0, 1, 3, 1000])] = noise.tobytes()
        path.write_bytes(content)
        try:
            genotypes = read_plink(tmp_path / str(trial))
        except ValueError as error:
            assert path.name in str(error) and "\n" not in str(error)
            refused += 1
        else:
            assert np.isfinite(genotypes.to_numpy()).all()
    assert refused > 100


def test_pgen_equals_bed(shared_data):
    folder = shared_data / "formats/plink_regenie"
    bed, pgen = read_plink(folder / "example.bed"), read_plink(folder / "example.pgen")
    assert_array_equal(pickle.loads(pickle.dumps(pgen)).to_numpy(False), bed.to_numpy(False))
    assert pgen.variants.equals(bed.variants)
    assert_array_equal(pgen.sample_names, bed.sample_names)


def test_pgen_with_a_compressed_pvar_and_several_alleles(shared_data):
    genotypes = read_plink(shared_data / "formats/plink2_1kg/chr21_phase3_start")
    assert genotypes.shape == (2504, 488)  # three of the 485 variants have a second ALT
    chosen = genotypes[:, genotypes.variants["id"].str.match("rs181691356|rs66525445")]
    assert list(chosen.variants["other_allele"]) == ["C", "T,G", "T,C"]
    assert list(chosen.to_numpy().sum(axis=0)) == [4, 971, 2837]  # the AC fields of the .pvar


@pytest.mark.parametrize("n", range(5, 9))
def test_pgen_with_missing_calls(tmp_path, n):
    import pgenlib

    dosages = random_dosages(n, 12)
    with pgenlib.PgenWriter(bytes(tmp_path / "g.pgen"), n, 12) as writer:
        for calls in np.nan_to_num(dosages.T, nan=-9):
            writer.append_biallelic(calls.astype(np.int8))
    (tmp_path / "g.psam").write_text("#IID\n" + "".join(f"s{k}\n" for k in range(n)))
    variants = "".join(f"1\t{k + 1}\tv{k}\tA\tG\n" for k in range(12))
    (tmp_path / "g.pvar").write_text("#CHROM\tPOS\tID\tREF\tALT\n" + variants)
    assert_array_equal(read_plink(tmp_path / "g").to_numpy(impute=False), dosages)


@pytest.mark.parametrize("suffix", ["pgen", "pvar", "psam"])
def test_truncated_pgen_files(shared_data, tmp_path, suffix):
    for part in "pgen", "pvar", "psam":
        content = (shared_data / f"formats/plink_regenie/example.{part}").read_bytes()
        (tmp_path / f"g.{part}").write_bytes(content[:5000] if part == suffix else content)
    with pytest.raises(ValueError, match=r"g\.p"):
        read_plink(tmp_path / "g")
