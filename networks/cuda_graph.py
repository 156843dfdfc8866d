"""Replaying many small kernels as one CUDA graph."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from muntin.networks import Tensors


class Graphed:
    """Records `compute`, and replays it on new inputs. Hundreds of small kernels then cost one launch.

    Shapes must not change, and `compute` must not wait for the GPU. Each call overwrites the last one's outputs.
    `undo` runs after each trial of `compute`.
    """

    def __init__(
        self, compute: Callable[[Tensors], Tensors], example: Tensors, undo: Callable[[], None] = lambda: None
    ) -> None:
        self.inputs = {key: value.clone() for key, value in example.items()}
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        cached = torch.is_autocast_cache_enabled()
        torch.set_autocast_cache_enabled(False)  # A cached cast would be left out of the recording.
        try:
            with torch.cuda.stream(stream):
                for _ in range(2):  # Lets cuDNN and the allocator settle.
                    compute(self.inputs)
                    undo()
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
                self.outputs = compute(self.inputs)
        finally:
            torch.set_autocast_cache_enabled(cached)
        torch.cuda.current_stream().wait_stream(stream)

    def __call__(self, inputs: Tensors) -> Tensors:
        for key, value in inputs.items():
            self.inputs[key].copy_(value)
        self.graph.replay()
        return self.outputs


def graphed_gradients(compute: Callable[[Tensors], Tensors], network: nn.Module, example: Tensors) -> Graphed:
    """For a `compute` that sets the gradients of `network`. They live in the graph, so nobody may set them to None."""
    buffers = [buffer.clone() for buffer in network.buffers()]
    graph = Graphed(compute, example, network.zero_grad)
    for buffer, before in zip(network.buffers(), buffers, strict=True):
        buffer.copy_(before)
    return graph


def graphed_for_each(compute: Callable[[Tensor], Tensor], example: Tensors) -> Graphed:
    """For one function of each input, on parallel streams, since one small kernel leaves most of a GPU idle."""
    streams = [torch.cuda.Stream() for _ in range(min(len(example), 8))]

    def each(inputs: Tensors) -> Tensors:
        main, outputs = torch.cuda.current_stream(), {}
        for stream in streams:
            stream.wait_stream(main)
        for place, (key, value) in enumerate(inputs.items()):
            with torch.cuda.stream(streams[place % len(streams)]):
                outputs[key] = compute(value)
        for stream in streams:
            main.wait_stream(stream)
        return outputs

    return Graphed(each, example)
