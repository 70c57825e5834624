"""Give each CPU core a slice of its own. The tensors of one slice are too small to keep several cores busy."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import torch

Item = TypeVar("Item")
Reply = TypeVar("Reply")
MOST_WORKERS = 4
"""More would wait for Python's lock, so further cores are shared out among these."""
_NAME = "segbanana-slices"


def parallel_map(work: Callable[[Item], Reply], items: Iterable[Item], device: torch.device) -> list[Reply]:
    """The replies in order, in inference mode, on as many cores as torch may use. A GPU takes them in turn."""

    def inferred(item: Item) -> Reply:
        with torch.inference_mode():
            return work(item)

    items, cores = list(items), torch.get_num_threads()
    if cores == 1 or len(items) < 2 or device.type != "cpu" or threading.current_thread().name.startswith(_NAME):
        return [inferred(item) for item in items]
    futures = [_pool(cores).submit(inferred, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:  # after an error or Ctrl-C, nothing may still be running
        wait([future for future in futures if not future.cancel()])


@cache
def _pool(cores: int) -> ThreadPoolExecutor:
    workers = min(cores, MOST_WORKERS)
    pool, started = ThreadPoolExecutor(workers, _NAME), threading.Barrier(workers)

    def limit(_: int) -> None:
        torch.get_num_threads()  # a thread's first call resets its count
        torch.set_num_threads(cores // workers)
        started.wait()

    list(pool.map(limit, range(workers)))
    torch.set_num_threads(cores)  # each of those calls also set the count for threads that start later
    return pool
