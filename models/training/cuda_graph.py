"""Replays a step as one CUDA graph: these networks are so small that launching their kernels is the whole cost."""

from collections.abc import Callable, Sequence

import torch
from numpy.typing import NDArray
from torch import Tensor

Step = Callable[..., tuple[Tensor, Sequence[Tensor]]]


class Replayed:
    """Calls `step` with arrays as tensors on the device.

    On a GPU, a result reuses the last's memory, and arrays of other shapes cost a new capture.
    """

    def __init__(self, step: Step, device: torch.device) -> None:
        self._step, self._device = step, device
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor] = []

    def __call__(self, *arrays: NDArray) -> tuple[Tensor, Sequence[Tensor]]:
        given = [torch.from_numpy(array) for array in arrays]
        if self._device.type != "cuda":
            return self._step(*given)
        if self._graph is None or [held.shape for held in self._inputs] != [tensor.shape for tensor in given]:
            self._graph = self._capture(given)
        for held, tensor in zip(self._inputs, given):
            held.copy_(tensor, non_blocking=True)
        self._graph.replay()
        return self._outputs

    def _capture(self, given: list[Tensor]) -> torch.cuda.CUDAGraph:
        self._inputs = [tensor.to(self._device) for tensor in given]
        warming = torch.cuda.Stream()
        warming.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(warming):
            for _ in range(3):
                self._step(*self._inputs)
        torch.cuda.current_stream().wait_stream(warming)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            self._outputs = self._step(*self._inputs)
        return graph
