"""Where the work is done: on how many threads, and on which cluster."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from .._extras import require
from .._input.settings import thread_count
from .console import Failure
from .options import Request

_CONNECT_SECONDS = 10


@contextmanager
def placed(X: Any, request: Request) -> Iterator[Any]:
    """X itself, or its blocks on the workers of --scheduler."""
    with ExitStack() as stack:
        if request.threads:
            stack.enter_context(threadpool_limits(request.threads))  # NumPy's own pool
        if request.scheduler:
            client = stack.enter_context(_connected(request))
            from ..distributed import spread

            X = spread(X, client)
        yield X


def _connected(request: Request) -> Any:
    return require("dask.distributed", "dask").Client(request.scheduler, timeout=_CONNECT_SECONDS)


@contextmanager
def in_parallel(
    function: Callable[[Any], Any], jobs: Iterable[Any], n_jobs: int, request: Request
) -> Iterator[Iterator[Any]]:
    """The results in order, from processes or from --scheduler. Only a few jobs exist at once."""
    n_workers = min(thread_count(request.threads), n_jobs)
    if request.scheduler:
        with _connected(request) as client:
            n_workers = max(sum(client.nthreads().values()), 1)
            yield _in_order(lambda job: client.submit(function, job, pure=False), jobs, n_workers)
    elif n_workers <= 1:
        with threadpool_limits(1):
            yield map(function, jobs)
    else:
        pool = ProcessPoolExecutor(n_workers, multiprocessing.get_context("spawn"), _start_worker)
        try:
            yield _in_order(lambda job: pool.submit(function, job), jobs, n_workers)
        except BrokenExecutor:
            raise Failure("a worker was killed; to go on, repeat the command") from None
        finally:
            pool.shutdown(cancel_futures=True)


def _in_order(submit: Callable[[Any], Any], jobs: Iterable[Any], n_workers: int) -> Iterator[Any]:
    pending: deque[Any] = deque()
    for job in jobs:
        pending.append(submit(job))
        if len(pending) > 2 * n_workers:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _start_worker() -> None:
    """It leaves Ctrl-C to its parent, and does not outlive it."""

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threadpool_limits(1)
    threading.Thread(target=end_with_parent, daemon=True).start()
