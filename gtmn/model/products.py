"""Products with weight matrices, each the fast way for its place: a recurrence, training on a CPU, decoding."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Times = Callable[[Tensor, Tensor, Tensor | None], Tensor]  # like F.linear

_LARGE = 2**15  # entries of a matrix; smaller ones gain less than the conversions cost
_in_bf16 = ContextVar("in_bf16", default=False)


@contextmanager
def large_products_in_bf16(enabled: bool) -> Iterator[None]:
    """Mixed precision for CPUs, where autocast would slow the many small products down."""
    token = _in_bf16.set(enabled)
    try:
        yield
    finally:
        _in_bf16.reset(token)


def _lowered(weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor | None]:
    if _in_bf16.get() and weight.numel() >= _LARGE:
        return weight.bfloat16(), None if bias is None else bias.bfloat16()
    return weight, bias


def rows_padded(rows: int) -> int:
    """oneDNN builds and keeps a bf16 kernel for each shape, so let few shapes occur."""
    return rows + -rows % (16 if rows <= 256 else 128)


def _padded_bf16(inputs: Tensor) -> Tensor:
    return F.pad(inputs.bfloat16(), (0, 0, 0, rows_padded(len(inputs)) - len(inputs)))


def raw_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`linear` of a matrix, in the type that it was computed in."""
    if hasattr(weight, "packed"):
        if weight.packed is None:
            weight.packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
        return torch.ops.quantized.linear_dynamic_fp16(inputs, weight.packed)
    low, bias = _lowered(weight, bias)
    return (
        F.linear(inputs, weight, bias)
        if low is weight
        else F.linear(_padded_bf16(inputs), low, bias)[: len(inputs)]
    )


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if inputs.ndim > 2:
        return linear(inputs.flatten(0, -2), weight, bias).unflatten(0, inputs.shape[:-1])
    product = raw_linear(inputs, weight, bias)
    return product.float() if _in_bf16.get() else product


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


def pack(weight: Tensor) -> Tensor:
    """Have FBGEMM keep a large matrix, on its first use, in fp16. It and its bias must not change afterwards.

    The arithmetic stays in fp32. With few rows, reading the weights is all the work, and this is 5 times as fast.
    """
    if weight.numel() >= _LARGE and weight.is_cpu and torch.backends.quantized.engine in ("x86", "fbgemm"):
        vars(weight)["packed"] = None
    return weight


class Repeated:
    """`linear` for the steps of one recurrence.

    Autograd would compute a weight's gradient at every step and add them up, which costs more in memory
    traffic than in arithmetic. Here the steps only leave their operands, and one product follows at the end.
    """

    def __init__(self) -> None:
        self.shared: dict[int, tuple[Tensor, Tensor, Tensor | None, list]] = {}

    def __call__(self, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not torch.is_grad_enabled():
            return linear(inputs, weight, bias)
        if id(weight) not in self.shared:
            low, bias = _lowered(weight, bias)
            operands: list = []
            token = _AllSteps.apply(low, bias, operands)
            self.shared[id(weight)] = token, low.detach(), None if bias is None else bias.detach(), operands
        shared, rows = self.shared[id(weight)], inputs.flatten(0, -2)
        if shared[1].dtype == inputs.dtype:
            return _OneStep.apply(rows, *shared).unflatten(0, inputs.shape[:-1])
        return _OneStep.apply(_padded_bf16(rows), *shared)[: len(rows)].float().unflatten(0, inputs.shape[:-1])


class _OneStep(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, token: Tensor, weight: Tensor, bias: Tensor | None, operands: list
    ) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.operands = operands
        return F.linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        ctx.operands.append((inputs.detach(), gradient))
        return gradient @ weight if ctx.needs_input_grad[0] else None, None, None, None, None


class _AllSteps(torch.autograd.Function):
    """Every step takes its token, so its backward pass comes after all of theirs."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor | None, operands: list) -> Tensor:
        ctx.operands = operands
        return weight.new_empty(0)

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor | None, ...]:
        inputs, gradients = map(torch.cat, zip(*ctx.operands, strict=True))
        ctx.operands.clear()
        if inputs.dtype == torch.bfloat16:
            inputs, gradients = _padded_bf16(inputs), _padded_bf16(gradients)
        return gradients.T @ inputs, gradients.sum(0) if ctx.needs_input_grad[1] else None, None
