"""Dropout whose mask takes a CPU a quarter of the random numbers."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    def forward(self, inputs: Tensor) -> Tensor:
        if not (self.training and self.p and inputs.is_cpu):
            return super().forward(inputs)
        draws = torch.empty(inputs.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        kept = draws[: inputs.numel()].view(inputs.shape).to(inputs.dtype).ge_(self.p * 2**16 - 2**15)
        return inputs * kept.mul_(1 / (1 - self.p))
