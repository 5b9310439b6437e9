"""Running a recurrence over texts of unequal length: without padding or, on a GPU, as one CUDA graph."""

import gc
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F


def on_device(array: np.ndarray, like: Tensor) -> Tensor:
    """Floats take the type of `like` as well. From pinned memory, the copy does not wait for the GPU."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    tensor = tensor.to(like.dtype) if array.dtype.kind == "f" else tensor
    return tensor.pin_memory().to(like.device, non_blocking=True) if like.is_cuda else tensor.to(like.device)


@dataclass(frozen=True)
class Packing:
    """The N steps of B texts, time-major and longest text first, so that the batch only ever shrinks."""

    rows: np.ndarray  # [N]
    steps: np.ndarray  # [N]
    sizes: list[int]  # rows at each step

    @classmethod
    def of(cls, descending_lengths: np.ndarray) -> "Packing":
        steps, rows = np.nonzero(np.arange(descending_lengths[0])[:, None] < descending_lengths)
        return cls(rows, steps, np.bincount(steps).tolist())


def gru_step(from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
    """A GRU's next state, given its two affine maps, with the gates in nn.GRU's order."""
    if state.is_cuda:
        return torch.ops.aten._thnn_fused_gru_cell(from_input, from_state, state)[0]
    parts = [2 * state.shape[1], state.shape[1]]
    (input_gates, input_new), (state_gates, state_new) = from_input.split(parts, 1), from_state.split(parts, 1)
    reset, update = (input_gates + state_gates).sigmoid_().chunk(2, 1)
    return torch.addcmul(input_new, reset, state_new).tanh_().lerp(state, update)


def padded_to(tensor: Tensor, *shape: int) -> Tensor:
    """With zeros after it, up to `shape` in its first dimensions."""
    missing = [wanted - size for wanted, size in zip(shape, tensor.shape, strict=False)]
    return F.pad(tensor, [0, 0] * (tensor.ndim - len(shape)) + [n for size in missing[::-1] for n in (0, size)])


class Graphed:
    """A method of a network, replayed forward and backward as CUDA graphs for inputs of one shape.

    A recurrence is some thousand tiny kernels, and launching them takes several times longer than running them.
    """

    def __init__(
        self, network: nn.Module, method: Callable, prefixes: tuple[str, ...], inputs: Sequence[Tensor], tf32: bool
    ) -> None:
        """`prefixes` name the weights that `method` uses."""
        weights = {name: weight for name, weight in network.named_parameters() if name.startswith(prefixes)}
        self.weights = list(weights.values())
        caller = _Caller(network, method)

        def call(*tensors: Tensor) -> Any:
            stand_ins = {f"network.{name}": own for name, own in zip(weights, tensors, strict=False)}
            return torch.func.functional_call(caller, stand_ins, tensors[len(weights) :])

        # The stand-ins share the weights' memory but not their autograd nodes, which belong to another stream.
        samples = [weight.detach().requires_grad_() for weight in self.weights]
        samples += [tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in inputs]
        gc.collect()  # an old graph that is freed during the capture would break it
        before = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("high" if tf32 else before)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The AccumulateGrad node's stream")  # that of torch's warm-up
                self.replay: Any = torch.cuda.make_graphed_callables(call, tuple(samples), num_warmup_iters=1)
        finally:
            torch.set_float32_matmul_precision(before)

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self.replay(*self.weights, *inputs)


class _Caller(nn.Module):
    def __init__(self, network: nn.Module, method: Callable) -> None:
        super().__init__()
        self.network, self.method = network, method

    def forward(self, *inputs: Tensor) -> Any:
        return self.method(*inputs)
