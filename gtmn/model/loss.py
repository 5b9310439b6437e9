"""What every network gives the training loop."""

from typing import NamedTuple

from torch import Tensor


class Loss(NamedTuple):
    """Sums over a batch. The loop divides, because only it knows the size of the global batch."""

    objective: Tensor
    nll: Tensor
    events: float  # the predictions behind `nll`
    regulariser: Tensor  # before its weight
    annealed: Tensor | float = 0.0  # joins the objective gradually, early in training
