"""A lazy view of genotypes that stay in their files until they are used."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .indexing import EVERYTHING, selector, split_key

if TYPE_CHECKING:
    import pandas as pd

    from .genotype_files import GenotypeFiles


class Genotypes:
    """Dosages of each variant's counted allele, samples in rows, as `read_genotypes` returns them.

    Subsets and filters are views: `X[rows]`, `X[rows, columns]`, `take_samples`, `take_variants`
    and `filter` copy no genotypes. A view pickles as its files' paths and its indices, unless
    it is of a VCF or BCF file, which is held in memory.
    """

    ndim = 2

    def __init__(
        self,
        files: GenotypeFiles,
        sample_index: np.ndarray | None = None,
        variant_index: np.ndarray | None = None,
    ) -> None:
        self._files = files
        # None stands for all, in file order, which keeps the pickle small.
        self._sample_index = sample_index
        self._variant_index = variant_index
        self._decoded: Any = None

    @property
    def packed(self) -> list[np.ndarray] | None:
        """Per file, read-only codes (variants, ceil(n_file_samples / 4)), if all have them."""
        return self._files.packed

    @property
    def n_file_samples(self) -> int:
        return self._files.n_samples

    @property
    def sample_index(self) -> np.ndarray:
        """The position in the files of each sample of this view."""
        return _or_all(self._sample_index, self._files.n_samples)

    @property
    def variant_index(self) -> np.ndarray:
        """The position in the concatenated files of each variant of this view."""
        return _or_all(self._variant_index, self._files.n_variants)

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self._sample_index, self._variant_index
        return (
            self._files.n_samples if rows is None else len(rows),
            self._files.n_variants if columns is None else len(columns),
        )

    @property
    def samples(self) -> pd.DataFrame:
        """The columns of the sample file as text, indexed by sample name."""
        return self._files.samples.iloc[self.sample_index]

    @property
    def variants(self) -> pd.DataFrame:
        """chromosome, id (as in `feature_names`), position, counted_allele and other_allele."""
        import pandas as pd

        return pd.DataFrame({name: self.variant_column(name) for name in self._files.variants})

    def variant_column(self, name: str) -> np.ndarray:
        """One column of `variants`."""
        return self._files.variants[name][self.variant_index]

    @property
    def sample_names(self) -> np.ndarray:
        """The IIDs; FID_IID if the file repeats an IID in another family."""
        return self._files.samples.index.to_numpy(dtype=object)[self.sample_index]

    @property
    def feature_names(self) -> np.ndarray:
        """The variant ids; one that is "." or repeated becomes id@chromosome:position."""
        return self.variant_column("id")

    def take_samples(self, indices: Any) -> Genotypes:
        """A view of these samples, in this order."""
        return self[indices, EVERYTHING]

    def take_variants(self, indices: Any) -> Genotypes:
        """A view of these variants, in this order."""
        return self[EVERYTHING, indices]

    def filter(
        self, min_maf: float = 0.0, max_missing: float = 1.0, min_mac: float = 0.0
    ) -> Genotypes:
        """A view of the variants that pass every limit among this view's samples.

        `min_maf` and `min_mac` bound the minor allele's frequency and count among the calls made,
        and `max_missing` the share of samples without a call. As in PLINK 2, a male has one X, and
        only males have a Y.
        """
        if not 0 <= min_maf <= 0.5:
            raise ValueError(f"min_maf must be between 0 and 0.5, not {min_maf}")
        if not 0 <= max_missing <= 1:
            raise ValueError(f"max_missing must be between 0 and 1, not {max_missing}")
        if not min_mac >= 0:
            raise ValueError(f"min_mac must be 0 or more, not {min_mac}")
        from .sex_chromosomes import AlleleCounts

        counts = AlleleCounts.of(self)
        is_common = (counts.minor / np.maximum(counts.total, 1) >= min_maf) & (
            counts.minor >= min_mac
        )
        return self.take_variants(is_common & (counts.missing_share <= max_missing))

    def dosage_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """For each variant, the sum of its dosages, and the number of samples that have one."""
        from .genotype_files import sums_and_counts

        if self.packed is not None:
            none, one, two, _ = self.design().genotype_counts().T.astype(float)
            return one + 2 * two, none + one + two
        sums, counts = np.empty((2, self.shape[1]))
        for place, block in self._blocks():
            sums[place], counts[place] = sums_and_counts(block)
        return sums, counts

    def match(
        self, ids: Any, counted_alleles: Any, other_alleles: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find variants of another data set, given by its `feature_names` and alleles.

        Returns each one's column here (-1 if it is absent, has other alleles or cannot be told
        from another), and whether this view counts the other allele, so that its dosage is 2 - x.
        """
        from .variants import match_variants

        return match_variants(self.variants, ids, counted_alleles, other_alleles)

    def design(self) -> Any:
        """The compiled core's handle on this view. Any format but `.bed` is decoded, once."""
        from .._core import Design
        from .genotype_files import decoded_design

        if (packed := self.packed) is not None:
            self._files.require_unchanged()
            indices = self.sample_index, self.variant_index
            return Design.genotypes(packed, self.n_file_samples, *indices)
        if self._decoded is None:
            self._decoded = decoded_design(self._blocks(), self.shape)
        return self._decoded

    def to_numpy(self, impute: bool = True) -> np.ndarray:
        """Dense float64 dosages. A missing call is the variant's mean in this view, or else NaN."""
        from .genotype_files import with_means

        if self.packed is not None:
            return self.design().columns(np.arange(self.shape[1], dtype=np.intp), impute)
        dosages = np.empty(self.shape[::-1])
        for place, block in self._blocks():
            dosages[place] = with_means(block.astype(float)) if impute else block
        return dosages.T

    def in_memory(self) -> Genotypes:
        """A compact copy of this view that needs no file."""
        from .genotype_files import GenotypeFiles, HeldGenotypes

        records = [row for _, block in self._blocks() for row in HeldGenotypes.records_of(block)]
        variants = {name: self.variant_column(name) for name in self._files.variants}
        held = HeldGenotypes(self._files.files[0].path, self.samples, variants, records)
        return Genotypes(GenotypeFiles([held]))

    def _blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        return self._files.blocks(self._sample_index, self.variant_index)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_decoded": None}

    def __getitem__(self, key: Any) -> Genotypes:
        rows, columns = split_key(key)
        return Genotypes(
            self._files,
            _narrow(self._sample_index, self._files.n_samples, rows),
            _narrow(self._variant_index, self._files.n_variants, columns),
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("packed genotypes cannot become an array without a copy")
        return np.asarray(self.to_numpy(), dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Genotypes of {self.shape[0]} samples and {self.shape[1]} variants>"


def _or_all(index: np.ndarray | None, length: int) -> np.ndarray:
    return np.arange(length, dtype=np.intp) if index is None else index


def _narrow(index: np.ndarray | None, length: int, key: Any) -> np.ndarray | None:
    if isinstance(key, slice) and key == EVERYTHING:
        return index
    chosen = selector(key, length if index is None else len(index))
    if index is not None:
        return np.ascontiguousarray(index[chosen])
    return (
        np.arange(*chosen.indices(length), dtype=np.intp) if isinstance(chosen, slice) else chosen
    )
