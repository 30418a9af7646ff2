"""A thread pool for libraries that release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

InputT = TypeVar("InputT")
OutputT = TypeVar("OutputT")

# Bounded by memory: each thread holds the buffers of one frame, which may be 4K.
_THREAD_COUNT = min(os.cpu_count() or 1, 6)


def map_in_threads(function: Callable[[InputT], OutputT], items: Iterable[InputT]) -> Iterator[OutputT]:
    """An order-preserving map. Unlike Executor.map, it consumes `items` lazily, one per thread ahead."""
    pending: deque[Future[OutputT]] = deque()
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > _THREAD_COUNT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
