import numpy as np
import pytest
from genotype_support import write_bed
from numpy.testing import assert_allclose

from bregsparse import BregmanRegressor
from bregsparse.io import ReadingNote, read_genotypes
from bregsparse.io.matching import match_cohort


def cohort(prefix, variants, n=200):
    """Each variant is "id position counted other frequency"."""
    ids, positions, counted, other, frequencies = zip(*map(str.split, variants), strict=True)
    dosages = np.random.default_rng(n).binomial(2, np.array(frequencies, float), (n, len(ids)))
    properties = {
        "sid": ids,
        "bp_position": list(map(int, positions)),
        "chromosome": ["1"] * len(ids),
    }
    return read_genotypes(
        write_bed(prefix, 1.0 * dosages, allele_1=counted, allele_2=other, **properties)
    )


def match(tmp_path, ours, theirs, n=200):
    source = cohort(tmp_path / "a", ours, 1000)
    variants = source.variants.assign(frequency=source.to_numpy().mean(axis=0) / 2)
    return match_cohort(variants, cohort(tmp_path / "b", theirs, n))


def test_position_strand_and_frequency(tmp_path):
    cases = [  # ours, theirs, and whether it is swapped if it is found
        ("a 1 A G .2", "x 1 G A .8", True),
        ("b 2 A G .2", "b 2 T C .2", False),
        ("c 3 A G .2", ". 3 c t .8", True),
        ("d 4 A T .1", "d 4 A T .1", False),
        ("e 5 A T .1", "e 5 A T .9", True),
        ("f 6 C G .1", "y 6 G C .1", False),
        ("g 7 C G .5", "g 7 C G .5", None),
        ("h 8 A G .2", "h 8 A C .2", None),
        ("i 9 AT A .2", "z 9 AT A .2", False),
        ("j 0 A G .2", "w 0 A G .2", None),
    ]
    ours, theirs, expected = zip(*cases, strict=True)
    found = match(tmp_path, ours, theirs)
    assert list(found.columns) == [-1 if e is None else k for k, e in enumerate(expected)]
    assert list(found.swapped[found.columns >= 0]) == [e for e in expected if e is not None]
    assert found.describe() == (
        "7 of 10 variants matched; 4 found by position; 3 with swapped alleles; 4 on the other "
        "strand; 1 left out as A/T or C/G of unknown strand; 2 absent or with other alleles"
    )


@pytest.mark.parametrize("n", [1, 200])
def test_cohorts_that_share_their_strands_keep_ambiguous_variants(tmp_path, n):
    variants = ["a 1 A T .5", *(f"v{k} {k} A G .3" for k in range(2, 60))]
    found = match(tmp_path, variants, variants[::-1], n)
    assert found.columns[0] == 58 and not found.swapped.any()


def test_positions_of_another_build_are_not_trusted(tmp_path):
    found = match(tmp_path, ["a 1 A G .2", "b 2 A G .2"], ["a 7 A G .2", "x 2 A G .2"])
    assert list(found.columns) == [0, -1]
    assert list(match(tmp_path, ["a 1 A G .2"], ["b 2 A G .2"]).columns) == [-1]


def test_prediction_with_other_ids_on_the_other_strand(tmp_path):
    pairs = ["A G", "A T", "C G", "C A"] * 5
    genotypes = cohort(tmp_path / "a", [f"v{k} {k + 1} {pair} .2" for k, pair in enumerate(pairs)])
    dosages = genotypes.to_numpy()
    y = dosages[:, :4] @ [1, -1, 1, 2] + np.random.default_rng(0).normal(0, 0.3, 200)
    model = BregmanRegressor().fit(genotypes, y)
    counted, other = zip(
        *(p.translate(str.maketrans("ACGT", "TGCA")).split() for p in pairs), strict=True
    )
    places = {"chromosome": ["chr1"] * 20, "bp_position": np.arange(20) + 1}
    new = read_genotypes(
        write_bed(tmp_path / "b", 2 - dosages, allele_1=other, allele_2=counted, **places)
    )
    with pytest.warns(ReadingNote, match="found by position.*other strand"):
        assert_allclose(model.predict(new), model.predict(genotypes))
