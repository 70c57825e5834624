"""Where cases run: one child process, or Dask's workers. The command's own process must outlive a crash."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from segbanana.cohort.batch.work import work
from segbanana.errors import InputError, SegBananaError

_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@dataclass(frozen=True)
class Workers:
    submit: Callable[[str, str], "Future[str]"]
    """Runs `work`."""
    count: Callable[[], int]
    """How many there are now."""
    died: type[Exception]
    """What a future raises when its worker has died."""


@contextmanager
def own_process() -> Iterator[Workers]:
    """Needs no Dask. The process is started again when it dies."""
    others = set(multiprocessing.active_children())

    def started() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _follow_parent)

    pool = started()

    def submit(job: str, case: str) -> "Future[str]":
        nonlocal pool
        try:
            return pool.submit(work, job, case)
        except BrokenProcessPool:
            pool = started()
            return pool.submit(work, job, case)

    try:
        yield Workers(submit, lambda: 1, BrokenProcessPool)
    finally:  # after Ctrl-C nobody waits for the case at hand, and a kill loses nothing else
        for process in set(multiprocessing.active_children()) - others:
            process.kill()
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """The command handles Ctrl-C. If it is killed, this process must not go on writing, or spending."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def require_dask() -> None:
    if not (find_spec("distributed") and find_spec("cryptography")):
        raise InputError('--workers and --scheduler need Dask. In the checkout, run: pip install -e ".[cluster]"')


@contextmanager
def dask_workers(count: int | None, scheduler: str | None) -> Iterator[Workers]:
    """Those of `scheduler`, or else `count` new ones on this machine."""
    import distributed

    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # it logs a traceback for each lost connection
    with ExitStack() as stack:
        cluster = scheduler or stack.enter_context(_local_cluster(count or 1))
        try:
            client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"No Dask scheduler answers at {scheduler}. Check that it runs, and the address: tcp://HOST:PORT."
            ) from error

        def counted() -> int:
            if not isinstance(cluster, str) and not cluster.workers:
                raise SegBananaError("No worker could be started again. Resume with fewer --workers.")
            try:
                if client.status == "running":
                    return len(client.nthreads())
            except OSError:
                pass
            raise scheduler_lost()

        executor = client.get_executor(pure=False)
        yield Workers(lambda job, case: executor.submit(work, job, case), counted, distributed.KilledWorker)


def scheduler_lost() -> SegBananaError:
    return SegBananaError("The connection to the scheduler was lost. Run the same command again to resume.")


@contextmanager
def _local_cluster(count: int) -> Iterator[Any]:
    import dask.config
    import dask.system
    from distributed import LocalCluster

    # Dask's own default is one thread, which would leave cores idle beside a few workers.
    threads = os.environ.get("OMP_NUM_THREADS") or max(dask.system.CPU_COUNT // count, 1)
    config = {
        "distributed.nanny.pre-spawn-environ": dict.fromkeys(_THREADS, threads),
        # Dask gives a dead worker up for good unless it is back in 15 s, which is too soon on a busy machine.
        "distributed.deploy.lost-worker-timeout": "10 minutes",
    }
    with (
        dask.config.set(config),
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,  # whoever can talk to a scheduler can run code as its owner
            memory_limit=0,  # Dask would pause or kill a worker whose scan outgrows an even share
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health pages would take port 8787
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster
