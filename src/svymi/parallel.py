"""Running independent tasks through joblib, with one result whatever the number of workers."""

import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from numbers import Integral
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from svymi.errors import SvymiError

Result = TypeVar("Result")

# Starting worker processes takes a second or two, so a smaller job runs faster without them.
# Once started they serve shorter jobs too, until joblib ends them for being idle.
WORTH_WORKERS_SECONDS, WORTH_RUNNING_WORKERS_SECONDS, IDLE_SECONDS = 2.5, 0.4, 300
SECONDS_BEFORE_A_BAR = 2
# More than these would mostly wait for the interpreter's lock.
MOST_THREADS = 4
# Workers share an array of this size through a file, so that no task carries a whole frame.
SHARED_FROM_BYTES = 100_000

_workers_run_until = 0.0


def run_tasks(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    serial_seconds: float,
    runs_callers_code: bool = True,
) -> Iterator[Result]:
    """Yield `function(*task)` for each task, in order, on as many workers as the job gains from.

    Where a caller's own code runs must not depend on whether some earlier job started workers.
    """
    backend, _ = joblib.parallel.get_active_backend()
    workers = _processes(len(tasks), n_jobs, serial_seconds, not runs_callers_code)
    results = "generator" if backend.supports_return_generator else "list"
    try:
        with one_blas_thread(), warnings.catch_warnings():
            # loky replaces a worker whose memory has grown since its first task, and loses nothing.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
            yield from joblib.Parallel(workers, return_as=results, max_nbytes=SHARED_FROM_BYTES)(
                joblib.delayed(_on_one_thread)(function, *task) for task in tasks
            )
    except BrokenExecutor as error:
        raise SvymiError(
            "A worker process died before it finished, most often for lack of memory.",
            "Pass n_jobs=1 to use less.",
        ) from error


def in_threads(
    function: Callable[[Any], Result],
    items: Sequence[Any],
    n_jobs: int | None,
    serial_seconds: float,
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order, for work that shares its objects."""
    with joblib.parallel_config(backend="threading"):
        threads = _workers(n_jobs, serial_seconds > WORTH_WORKERS_SECONDS)
        run = joblib.Parallel(min(threads, MOST_THREADS), return_as="generator")
    return run(map(joblib.delayed(function), items))


@contextmanager
def workers_starting(
    module: str, most: int, n_jobs: int | None, serial_seconds: float
) -> Iterator[None]:
    """Have a coming job's workers start and import a module, while this process prepares it."""
    backend, _ = joblib.parallel.get_active_backend()
    workers = _processes(most, n_jobs, serial_seconds, may_be_short=False)
    tasks = [joblib.delayed(_load)(module)] * workers
    started = (
        joblib.Parallel(workers, return_as="generator", max_nbytes=SHARED_FROM_BYTES)(tasks)
        if workers > 1 and backend.supports_return_generator
        else ()
    )
    try:
        yield
    finally:
        list(started)


def _load(module: str) -> None:
    import_module(module)


def _processes(most: int, n_jobs: int | None, serial_seconds: float, may_be_short: bool) -> int:
    global _workers_run_until
    are_running = time.monotonic() < _workers_run_until
    least = WORTH_RUNNING_WORKERS_SECONDS if are_running and may_be_short else WORTH_WORKERS_SECONDS
    count = min(most, _workers(n_jobs, serial_seconds > least))
    if count > 1:
        _workers_run_until = time.monotonic() + IDLE_SECONDS
    return count


def _workers(n_jobs: int | None, are_worthwhile: bool) -> int:
    if n_jobs is None:
        _, configured = joblib.parallel.get_active_backend()
        n_jobs = configured or (-1 if are_worthwhile else 1)
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise SvymiError(f"n_jobs must be a number of workers, or -1 for all; got {n_jobs!r}.")
    return int(joblib.effective_n_jobs(n_jobs))


def progress_bar(
    description: str, total: int, unit: str, items: Iterable[Any] | None = None
) -> tqdm:
    """A bar with a time estimate. It appears after a few seconds, in a terminal or a notebook."""
    return tqdm(
        items,
        desc=description,
        total=total,
        unit=unit,
        delay=SECONDS_BEFORE_A_BAR,
        disable=not is_watched(),
        leave=False,
    )


def is_watched() -> bool:
    """Whether messages go to a terminal or a notebook, and not to a log."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or getattr(sys.stderr, "isatty", bool)()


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
