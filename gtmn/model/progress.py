"""Exact progress: what the decoder still owes, computed from the prefix instead of learned."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from gtmn.model.recurrence import on_device
from gtmn.variables import Variable
from gtmn.variables.order import Order

_MOST_NEEDED = 26


class ExactProgress(nn.Module):
    """Sums, over the variables, an embedding of the goal and one of the tokens still needed to meet it.

    In training a third, scaled by the doubt in the label, accounts for responses that only half show their
    goal. Without it, the decoder then writes those that show it clearly.
    """

    def __init__(self, variables: Sequence[Variable], size: int) -> None:
        super().__init__()
        groups = [[f"{v.name}={level}" for level in v.levels] for v in variables]
        groups += [[f"{name} in doubt" for name in names] for names in groups]
        groups += [[f"{v.name} needs {count}" for count in range(_MOST_NEEDED + 1)] for v in variables]
        rows = [name for names in groups for name in names]
        self.first_rows = np.cumsum([0, *map(len, groups[:-1])]).reshape(3, -1)
        self.row_names = {"embedding": rows}
        self.embedding = nn.EmbeddingBag(len(rows), size, mode="sum")
        nn.init.zeros_(self.embedding.weight)

    def forward(self, order: Order, rows: np.ndarray, needed: np.ndarray, doubts: np.ndarray | None) -> Tensor:
        """[n, size] for the given rows of `order`, each with `needed`, [n, l]. `doubts` is [B, l]."""
        like, (goal, doubt, owed) = self.embedding.weight, self.first_rows
        levels = np.stack([variable.level_of(order.goal(variable)) for variable in order.variables], 1)
        ordered = self.embedding(on_device(levels + goal, like))
        if doubts is not None:
            weights = on_device(doubts, like)
            ordered = ordered + self.embedding(on_device(levels + doubt, like), per_sample_weights=weights)
        left = self.embedding(on_device(needed.clip(max=_MOST_NEEDED) + owed, like))
        return (ordered.index_select(0, on_device(rows, like)) + left) * (self.embedding.embedding_dim**0.5 / 2)
