"""Running a network over many pictures, on all cores or on several devices."""

from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from muntin.files.parallel import cores, map_chunks


def run_batches[Network: nn.Module, Item, Loaded, Result](
    networks: Sequence[Network],
    items: Sequence[Item],
    load: Callable[[Sequence[Item]], Loaded],
    look: Callable[[Network, Loaded], list[Result]],
    doing: str | None,
    batch_sizes: tuple[int, int] = (2, 32),
    finish: Callable[[Result], Any] = lambda result: result,
) -> Iterator[Any]:
    """Yield a result for each item, in order and in constant memory. Each batch goes to one of the `networks`.

    On a CPU, each thread takes a small batch through the whole network alone. That keeps the work in its core's cache,
    and no core waits for another. With GPUs, the threads decode pictures and take whichever device is free.
    `batch_sizes` are for a CPU and for a GPU. Each result goes through `finish` once its network is free again.
    """
    threads = torch.get_num_threads()
    on_cpu = all(device_of(network).type == "cpu" for network in networks)
    workers = max(threads if on_cpu else min(cores(), 16), len(networks))
    free: SimpleQueue[Network] = SimpleQueue()
    for place in range(workers if on_cpu else len(networks)):
        free.put(networks[place % len(networks)])

    def work(batch: Sequence[Item]) -> list[Result]:
        torch.set_num_threads(1)
        loaded, network = load(batch), free.get()
        try:
            with torch.inference_mode():
                results = look(network, loaded)
        finally:
            free.put(network)
        return list(map(finish, results))

    try:
        yield from map_chunks(work, items, batch_sizes[not on_cpu], workers, doing)
    finally:
        torch.set_num_threads(threads)


def batch_sizes_for(side: int) -> tuple[int, int]:
    """For `run_batches`. Small pictures come in larger batches on a CPU, or reading the weights would take the time."""
    return min(max(2 * 168**2 // side**2, 2), 32), 32


def device_of(network: nn.Module) -> torch.device:
    return next(network.buffers()).device


def as_pictures(pixels: np.ndarray, network: nn.Module) -> Tensor:
    """(n, h, w, 3) bytes as (n, 3, h, w) pictures from 0 to 1, on the network's device."""
    return torch.from_numpy(pixels).to(device_of(network)).permute(0, 3, 1, 2) / 255
