import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from segbanana.models.threads import parallel_map

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def two_cores():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_two_items_run_at_once_on_a_core_each_and_other_threads_keep_both():
    together = threading.Barrier(2, timeout=60)

    def work(n):
        together.wait()
        return n, torch.get_num_threads(), torch.is_inference_mode_enabled(), parallel_map(abs, [-n, n], CPU)

    assert parallel_map(work, [1, 2], CPU) == [(1, 1, True, [1, 1]), (2, 1, True, [2, 2])]
    with ThreadPoolExecutor(1) as later:
        assert (torch.get_num_threads(), later.submit(torch.get_num_threads).result()) == (2, 2)


def test_a_gpu_is_used_from_the_calling_thread_alone():
    assert parallel_map(lambda _: threading.get_ident(), [1, 2], torch.device("mps")) == [threading.get_ident()] * 2


def test_an_error_is_raised_and_the_workers_serve_the_next_call():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda n: 1 / n, [1, 0, 2], CPU)
    assert parallel_map(lambda n: 1 / n, [1, 2], CPU) == [1, 0.5]
