"""Maps are independent and NumPy releases the GIL, so blocks of them run on threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from threadpoolctl import ThreadpoolController

_MAX_THREADS = 8  # past this, the Python between NumPy's calls is the limit


def in_blocks(work: Callable[[slice], None], count: int, block: int) -> None:
    """Call `work` on each slice of `block` items out of `count`."""
    blocks = [slice(start, start + block) for start in range(0, count, block)]
    if len(blocks) == 1:
        work(blocks[0])
        return
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, blocks))


@cache
def _blas() -> ThreadpoolController:
    """BLAS's own threads would only compete with ours on products this small."""
    return ThreadpoolController().select(user_api="blas")
