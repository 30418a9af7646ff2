"""CUDA graph capture and replay. For a single frame, kernel launch overhead exceeds the kernels' run time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

import torch
from torch import Tensor

OutputT = TypeVar("OutputT", bound=Tensor | tuple[Tensor, ...])


@dataclass(frozen=True)
class _CapturedGraph(Generic[OutputT]):
    graph: torch.cuda.CUDAGraph
    static_inputs: list[Tensor]
    static_output: OutputT


class CudaGraphFunction(Generic[OutputT]):
    """Runs `function` as one CUDA graph per combination of input shapes. On other devices it is called directly.

    `function` returns a tensor or a NamedTuple of tensors, and must not synchronise with the host. Tensors that it
    reads besides its arguments may be modified only in place.
    """

    def __init__(self, function: Callable[..., OutputT]) -> None:
        self._function = function
        self._graph_by_shapes: dict[tuple[torch.Size, ...], _CapturedGraph[OutputT]] = {}

    @torch.no_grad()
    def __call__(self, *inputs: Tensor) -> OutputT:
        if not inputs[0].is_cuda:
            return self._function(*inputs)
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._graph_by_shapes:
            self._graph_by_shapes[shapes] = self._capture_graph([tensor.clone() for tensor in inputs])
        captured = self._graph_by_shapes[shapes]
        for static_input, tensor in zip(captured.static_inputs, inputs, strict=True):
            static_input.copy_(tensor)
        captured.graph.replay()
        # Cloned, because the next replay overwrites the static output.
        output = captured.static_output
        clone = output.clone() if isinstance(output, Tensor) else type(output)(*(tensor.clone() for tensor in output))
        return cast(OutputT, clone)

    def _capture_graph(self, static_inputs: list[Tensor]) -> _CapturedGraph[OutputT]:
        # Warm-up run: compiling kernels and filling caches is not allowed during capture.
        self._function(*static_inputs)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            return _CapturedGraph(graph, static_inputs, self._function(*static_inputs))
