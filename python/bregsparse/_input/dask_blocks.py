"""X as blocks of columns on Dask workers.

The search stays in this process. Workers answer its requests for the best columns, and send the
columns that it names. Every task is a pure function of inputs that the scheduler can make again,
so a lost worker costs only time.
"""

import copy
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from .._core import Design, merge_answers
from .._extras import is_instance, require
from ..io.genotypes import Genotypes
from .arrays import local_design

dask = require("dask", "dask")

_BLOCK_BYTES = 1 << 28
_BLOCKS_PER_THREAD = 2
_ANSWERS_PER_MERGE = 8


class Spread:
    """An X whose passes run on Dask workers, as `spread` returns it."""

    ndim = 2

    def __init__(
        self,
        source: Any,
        feature_names: np.ndarray | None = None,
        sample_names: Any = None,
        client: Any = None,
        n_blocks: int | None = None,
    ) -> None:
        self.genotypes = source if isinstance(source, Genotypes) else None
        self.feature_names, self.sample_names = feature_names, sample_names
        self.dtype = getattr(source, "dtype", np.dtype(np.float64))
        self._client = client
        self._is_persisted = False
        if is_instance(source, "dask.array", "Array"):
            source = _in_full_columns(source, n_blocks)
            self._edges = np.cumsum([0, *source.chunks[1]])
        else:
            n_threads = sum(client.nthreads().values())
            least = max(_BLOCKS_PER_THREAD * n_threads, math.ceil(_size(source) / _BLOCK_BYTES), 1)
            self._edges = _even_edges(source.shape[1], n_blocks or least)
        self.source = source
        self.shape: tuple[int, int] = source.shape

    def remote_design(self) -> Design:
        # Not kept: the garbage collector cannot see a cycle that runs through the core.
        return Design.remote(self, self.shape)

    def persist(self) -> None:
        """Starts to load the blocks, once. Reading a few columns to predict does without."""
        if self._is_persisted:
            return
        if is_instance(self.source, "dask.array", "Array"):
            self.source = self.source.persist(scheduler=self._client)
            self._blocks = _chunks(self.source)
        elif self.genotypes is not None:
            self._blocks = [self._upload(self.genotypes)] * len(self._spans)
        else:
            self._blocks = []
            for span, place in zip(self._spans, self._places(), strict=True):
                with dask.annotate(**place):
                    self._blocks.append(self._upload(self.source[:, span.start : span.stop]))
        self._is_persisted = True

    def scan(self, request: bytes) -> list[bytes]:
        """One pass over X."""
        self.persist()
        # A node of its own, which each worker fetches once. Scattered data would die with a worker.
        shared = dask.delayed(request, pure=False)
        answers = self._tasks(_answer, {i: shared for i, span in enumerate(self._spans) if span})
        while len(answers) > 1:
            answers = [
                dask.delayed(merge_answers, pure=False)(answers[first : first + _ANSWERS_PER_MERGE])
                for first in range(0, len(answers), _ANSWERS_PER_MERGE)
            ]
        return self._run(dask.compute, answers)

    def gather(self, features: list[int]) -> np.ndarray:
        """Dense float64 copies of these columns."""
        wanted, order = np.unique(np.asarray(features, dtype=np.intp), return_inverse=True)
        by_block = np.split(wanted, np.searchsorted(wanted, self._edges[1:-1]))
        tasks = self._tasks(_columns, {i: part for i, part in enumerate(by_block) if len(part)})
        columns = [column for part in self._run(dask.compute, tasks) for column in part.T]
        return np.array([columns[i] for i in order]).reshape(len(order), len(self)).T

    def products(self, vectors: np.ndarray) -> np.ndarray:
        """Xᵀ `vectors`, in one pass."""
        self.persist()
        shared = dask.delayed(vectors, pure=False)
        tasks = self._tasks(_products, {i: shared for i, span in enumerate(self._spans) if span})
        return np.vstack(self._run(dask.compute, tasks))

    @cached_property
    def _blocks(self) -> list[Any]:
        """The chunks of a lazy Dask array, until `persist` replaces them."""
        return _chunks(self.source)

    @cached_property
    def _spans(self) -> list[range]:
        return [range(start, stop) for start, stop in pairwise(self._edges.tolist())]

    def _places(self) -> list[dict[str, Any]]:
        """Annotations that give each worker thread a run of blocks, for as long as it lives."""
        workers = sorted(self._client.nthreads().items())
        threads = [worker for worker, n_threads in workers for _ in range(n_threads)]
        n_blocks = len(self._spans)
        if not threads:
            return [{}] * n_blocks
        homes = (threads[i * len(threads) // n_blocks] for i in range(n_blocks))
        return [{"workers": [home], "allow_other_workers": True} for home in homes]

    def _tasks(self, function: Callable[..., Any], arguments: dict[int, Any]) -> list[Any]:
        """A call of `function` for each of these blocks."""
        # Dask runs a task where its array is, but cannot know whose page cache holds a file.
        places = [{}] * len(self._spans) if self.genotypes is None else self._places()
        call, tasks = dask.delayed(function, pure=False), []
        for i, argument in arguments.items():
            with dask.annotate(**places[i]):
                tasks.append(call(self._blocks[i], _Extent(len(self), self._spans[i]), argument))
        return tasks

    def _upload(self, value: Any) -> Any:
        return self._run(dask.persist, [dask.delayed(value, pure=False, traverse=False)])[0]

    def _run(self, action: Callable[..., Any], tasks: list[Any]) -> list[Any]:
        with warnings.catch_warnings():
            # Data goes inside the graph on purpose: that is what outlives a worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return list(action(*tasks, scheduler=self._client))

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        n, p = self.shape
        return f"<Spread of {n} samples and {p} features in {len(self._spans)} blocks>"


def _size(values: Any) -> int:
    """Bytes as stored."""
    if not isinstance(values, Genotypes):
        return values.data.nbytes
    if not values.packed or not all(isinstance(codes, np.memmap) for codes in values.packed):
        raise ValueError(
            "workers can share .bed files but not .pgen, BGEN or VCF; "
            "convert it with plink2 --make-bed"
        )
    return values.n_file_samples * values.shape[1] // 4


def _even_edges(n_columns: int, n_blocks: int) -> np.ndarray:
    n_blocks = min(n_blocks, n_columns)
    return np.arange(n_blocks + 1) * n_columns // n_blocks


def _in_full_columns(array: Any, n_blocks: int | None) -> Any:
    if array.ndim != 2:
        raise ValueError(
            f"Expected a 2D array for X, with samples in rows, but its shape is {array.shape}"
        )
    if np.isnan(array.shape).any():
        raise ValueError("the Dask array X has unknown chunk sizes; call X.compute_chunk_sizes()")
    if n_blocks is not None:
        return array.rechunk((-1, tuple(np.diff(_even_edges(array.shape[1], n_blocks)).tolist())))
    return array if array.numblocks[0] == 1 else array.rechunk((-1, "auto"))


def _chunks(array: Any) -> list[Any]:
    return list(array.to_delayed(optimize_graph=False)[0])


@dataclass(frozen=True)
class _Extent:
    """Where a block lies in X."""

    n_rows: int
    columns: range


def _design(block: Any, extent: _Extent) -> Design:
    columns = extent.columns
    if isinstance(block, Genotypes):
        # A copy maps the files for this task alone, and reads no text. Pages left mapped would
        # count toward the memory limit at which Dask kills a worker.
        return copy.deepcopy(block[:, columns.start : columns.stop]).design()
    design = local_design(block)[0]
    if design.shape != (extent.n_rows, len(columns)):
        raise ValueError(
            f"the chunk of X at column {columns.start} has shape {design.shape}, but the Dask "
            f"array declares {(extent.n_rows, len(columns))}"
        )
    return design


def _answer(block: Any, extent: _Extent, request: bytes) -> bytes:
    return _design(block, extent).answer(request, extent.columns.start)


def _products(block: Any, extent: _Extent, vectors: np.ndarray) -> np.ndarray:
    return _design(block, extent).products(vectors)


def _columns(block: Any, extent: _Extent, features: np.ndarray) -> np.ndarray:
    return _design(block, extent).columns(features - extent.columns.start)
