"""Exact progress: what the decoder still owes, computed from the prefix instead of learned."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from gtmn.model.encoder import on_device
from gtmn.variables import Variable
from gtmn.variables.order import Order

_MOST_NEEDED = 26


class ExactProgress(nn.Module):
    """Sums, over the variables, an embedding of the goal and one of the tokens still needed to meet it."""

    def __init__(self, variables: Sequence[Variable], size: int) -> None:
        super().__init__()
        rows: list[str] = []
        self.first_rows = np.zeros(2 * len(variables), np.int64)
        groups = [[f"{v.name}={level}" for level in v.levels] for v in variables]
        groups += [[f"{v.name} needs {count}" for count in range(_MOST_NEEDED + 1)] for v in variables]
        for index, names in enumerate(groups):
            self.first_rows[index] = len(rows)
            rows += names
        self.row_names = {"embedding": rows}
        self.embedding = nn.EmbeddingBag(len(rows), size, mode="sum")
        nn.init.zeros_(self.embedding.weight)

    def forward(self, order: Order, rows: np.ndarray, needed: np.ndarray) -> Tensor:
        """[n, size] for the given rows of `order`, each with `needed`, [n, l]."""
        levels = np.stack([variable.level_of(order.goal(variable)) for variable in order.variables], 1)
        ids = np.hstack([levels[rows], needed.clip(max=_MOST_NEEDED)]) + self.first_rows
        return self.embedding(on_device(ids, self.embedding.weight)) * self.embedding.embedding_dim**0.5 / 2
