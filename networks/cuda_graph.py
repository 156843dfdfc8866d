"""Replaying a forward and backward pass as one CUDA graph."""

from collections.abc import Callable

import torch
from torch import nn

from muntin.networks import Tensors


class GraphedGradients:
    """Records `compute`, which sets the gradients of `network`, and replays it on new inputs.

    Hundreds of small kernels then cost one launch. Shapes must not change, and `compute` must not wait for the GPU.
    The gradients live in the graph's memory, so each call overwrites them and nobody may set them to None.
    """

    def __init__(self, compute: Callable[[Tensors], Tensors], network: nn.Module, example: Tensors) -> None:
        self.inputs = {key: value.clone() for key, value in example.items()}
        buffers = [buffer.clone() for buffer in network.buffers()]
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        cached = torch.is_autocast_cache_enabled()
        torch.set_autocast_cache_enabled(False)  # A cached cast would be left out of the recording.
        try:
            with torch.cuda.stream(stream):
                for _ in range(2):  # Lets cuDNN and the allocator settle.
                    compute(self.inputs)
                    network.zero_grad()
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
                self.outputs = compute(self.inputs)
        finally:
            torch.set_autocast_cache_enabled(cached)
        torch.cuda.current_stream().wait_stream(stream)
        for buffer, before in zip(network.buffers(), buffers, strict=True):
            buffer.copy_(before)

    def __call__(self, inputs: Tensors) -> Tensors:
        for key, value in inputs.items():
            self.inputs[key].copy_(value)
        self.graph.replay()
        return self.outputs
