"""A lazy view of genotypes that stay in their 2-bit form."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .indexing import EVERYTHING, selector, split_key

if TYPE_CHECKING:
    import pandas as pd

    from .plink import PlinkFiles


class Genotypes:
    """Dosages of each variant's counted allele, samples in rows, as `read_plink` returns them.

    Subsets and filters are views: `X[rows]`, `X[rows, columns]`, `take_samples`, `take_variants`
    and `filter` copy no genotypes. A view of `.bed` files pickles as their paths and its indices.
    """

    ndim = 2

    def __init__(
        self,
        files: PlinkFiles,
        sample_index: np.ndarray | None = None,
        variant_index: np.ndarray | None = None,
    ) -> None:
        self._files = files
        # None stands for all, in file order, which keeps the pickle small.
        self._sample_index = sample_index
        self._variant_index = variant_index

    @property
    def packed(self) -> list[np.ndarray]:
        """Per file, read-only `.bed` codes of shape (variants, ceil(n_file_samples / 4))."""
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
        """The columns of the `.fam` or `.psam` file as text, indexed by sample name."""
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

    def filter(self, min_maf: float = 0.0, max_missing: float = 1.0) -> Genotypes:
        """A view of the variants that pass both limits among this view's samples.

        `min_maf` bounds the minor allele's frequency among the calls made, and `max_missing` the
        share of samples without a call. As in PLINK 2, a male has one X, and only males have a Y.
        """
        if not 0 <= min_maf <= 0.5:
            raise ValueError(f"min_maf must be between 0 and 0.5, not {min_maf}")
        if not 0 <= max_missing <= 1:
            raise ValueError(f"max_missing must be between 0 and 1, not {max_missing}")
        from .sex_chromosomes import call_statistics

        minor_frequency, missing_share = call_statistics(self)
        return self.take_variants((minor_frequency >= min_maf) & (missing_share <= max_missing))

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
        """The compiled core's handle on this view."""
        from .._core import Design

        packed = self.packed
        self._files.require_unchanged()
        return Design.genotypes(packed, self.n_file_samples, self.sample_index, self.variant_index)

    def to_numpy(self, impute: bool = True) -> np.ndarray:
        """Dense float64 dosages. A missing call is the variant's mean in this view, or else NaN."""
        return self.design().columns(np.arange(self.shape[1], dtype=np.intp), impute)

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
    current = _or_all(index, length)
    return np.ascontiguousarray(current[selector(key, len(current))])
