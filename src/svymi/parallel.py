"""Running independent tasks through joblib, with one result whatever the number of workers."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from svymi.errors import SvymiError

Result = TypeVar("Result")

# Starting worker processes takes a second or two, so a smaller job runs faster without them.
WORTH_WORKERS_SECONDS = 4.0


def choose_workers(n_jobs: int | None, tasks: int, serial_seconds: float) -> int:
    """How many workers to use: the caller's number, or all that the job can gain from."""
    if n_jobs is None:
        _, configured = joblib.parallel.get_active_backend()
        n_jobs = configured or (-1 if serial_seconds > WORTH_WORKERS_SECONDS else 1)
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise SvymiError(f"n_jobs must be a number of workers, or -1 for all; got {n_jobs!r}.")
    return min(tasks, joblib.effective_n_jobs(n_jobs))


def run_tasks(
    function: Callable[..., Result], tasks: Iterable[tuple[Any, ...]], workers: int
) -> Iterator[Result]:
    """Yield `function(*task)` for each task, in order."""
    calls = (joblib.delayed(_on_one_thread)(function, *task) for task in tasks)
    backend, _ = joblib.parallel.get_active_backend()
    results = "generator" if backend.supports_return_generator else "list"
    try:
        yield from joblib.Parallel(n_jobs=workers, return_as=results)(calls)
    except BrokenExecutor as error:
        raise SvymiError(
            "A worker process died before it finished, most often for lack of memory. "
            "Pass n_jobs=1 to use less."
        ) from error


def progress_bar(description: str, total: int, unit: str) -> tqdm:
    """A bar that appears after a few seconds, and only on a terminal."""
    return tqdm(desc=description, total=total, unit=unit, delay=3, disable=None, leave=False)


def one_blas_thread() -> Any:
    """Threaded BLAS would oversubscribe the cores, and its sums depend on the thread count."""
    return _thread_pools().limit(limits=1)


def _on_one_thread(function: Callable[..., Result], *arguments: Any) -> Result:
    with one_blas_thread():
        return function(*arguments)


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # Its own BLAS must be loaded to be found.

    return ThreadpoolController()
