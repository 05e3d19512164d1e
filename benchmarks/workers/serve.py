"""Serves one method to `runner.Worker`.

A method takes a problem, does what is not to be timed, and returns the call to time. That
call returns named arrays: `coef`, `intercept` and any details.
"""

import importlib
import os
import sys
import time
from pathlib import Path

from ..problem import Problem, save_arrays


def serve(name: str) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a library prints must not be taken for a reply
    module, function = name.split(".")
    method = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    for request in sys.stdin:
        action, folder = request.rstrip("\n").split("\t")
        if action == "load":
            call = method(Problem.load(Path(folder)))
        else:
            start, cpu_start = time.perf_counter(), time.process_time()
            result = call()
            seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
            save_arrays(Path(folder), result | {"seconds": seconds, "cpu_seconds": cpu_seconds})
        print("done", file=replies)


if __name__ == "__main__":
    serve(sys.argv[1])
