"""The goal tracking memory network (section 4.2) and its state update loss (section 5.1)."""

import zlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from gtmn.model.products import Linear, Times, linear
from gtmn.model.recurrence import on_device
from gtmn.variables import Categorical, Variable


class GoalMemory(nn.Module):
    """The state memory panel's constants and the state controller. The values M.v are passed in and out.

    W [k, v, s] of Eq. 4 and 5 is kept as three matrices. The key term is constant and the state term is one
    product for all steps and cells, so only the value term has to wait for the step before.
    """

    codes: Tensor
    first_code: Tensor
    categorical: Tensor

    def __init__(self, variables: Sequence[Variable], size: int, state_size: int) -> None:
        super().__init__()
        self.size = size
        names = [variable.name for variable in variables]
        first_code = []
        for cell, variable in enumerate(variables):
            first_code.append(len(names) if isinstance(variable, Categorical) else cell)
            if isinstance(variable, Categorical):
                names += [f"{variable.name}={label}" for label in variable.labels]
        # B(.) of Eq. 1. It is not trained: the state update loss would shrink its own targets.
        codes = [np.random.default_rng(zlib.crc32(name.encode())).normal(size=size) for name in names]
        self.row_names = {"codes": names}
        self.register_buffer("codes", torch.tensor(np.array(codes), dtype=torch.float32))
        self.register_buffer("first_code", torch.tensor(first_code), persistent=False)
        is_categorical = [isinstance(variable, Categorical) for variable in variables]
        self.register_buffer("categorical", torch.tensor(is_categorical), persistent=False)
        self.from_key = Linear(size, 3 * size)
        self.from_value = Linear(size, 3 * size, bias=False)
        self.from_state = Linear(state_size, 3 * size, bias=False)
        self.read_out = Linear(2 * size, state_size, bias=False)  # U

    def represent(self, goals: np.ndarray) -> Tensor:
        """Eq. 1: goals [n, l] to Rep(m.v), [n, l, size]."""
        values = on_device(goals, self.codes)
        codes = self.codes.sigmoid()[self.first_code + values.long() * self.categorical]
        return codes * torch.where(self.categorical, 1, values)[..., None]

    def initial(self, rows: int) -> Tensor:
        """Eq. 2: M.v_0."""
        return self.codes.new_zeros(rows, len(self.first_code), self.size)

    def drive(self, states: Tensor) -> Tensor:
        """[n, l, 3 * size] The terms of Eq. 4 and 5 that do not depend on the values."""
        return self.from_state(states)[:, None] + self.from_key(self.codes[: len(self.first_code)])

    def update(self, values: Tensor, drive: Tensor, times: Times = linear) -> Tensor:
        """The state update operation, Eq. 3 to 5."""
        gate, sub, add = (drive + times(values, self.from_value.weight, None)).sigmoid_().chunk(3, -1)
        return torch.addcmul(values + add, gate, sub + add, value=-1)

    def read(self, states: Tensor, goals: Tensor, values: Tensor) -> Tensor:
        """Difference reading, Eq. 6 and 7, with U outside the sum: s'Ud = (U's).d."""
        differences = torch.cat([goals - values, goals * values], -1)
        attention = (differences * linear(states, self.read_out.weight.T, None)[:, None]).sum(-1).softmax(-1)
        return self.read_out((attention[..., None] * differences).sum(1))

    def state_update_loss(self, values: Tensor, targets: np.ndarray, counted: np.ndarray) -> Tensor:
        """[n] Eq. 11 and 12: the distances from `targets`, [n, l], summed over the cells `counted`."""
        return ((values - self.represent(targets)).norm(dim=-1) * on_device(counted, values)).sum(1)
