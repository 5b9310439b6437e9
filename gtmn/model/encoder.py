"""Word embeddings and the biGRU over a message (section 4.1)."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from gtmn.model.dropout import Dropout
from gtmn.model.products import Repeated, linear
from gtmn.model.recurrence import Packing, gru_step, on_device
from gtmn.variables.order import Order


class Embedding(nn.Embedding):
    """Stored small and scaled up, so that embeddings learn at the pace of the matrices and can be tied."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=0.5 * self.embedding_dim**-0.5)

    def forward(self, ids: Tensor) -> Tensor:
        return super().forward(ids) * self.embedding_dim**0.5


class Encoder(nn.Module):
    def __init__(self, words: list[str], embedding_size: int, size: int, dropout: float) -> None:
        super().__init__()
        self.row_names = {"embedding": words}
        self.embedding = Embedding(len(words), embedding_size)
        self.dropout = Dropout(dropout)
        self.gru = nn.GRU(embedding_size, size, bidirectional=True)

    def forward(self, order: Order) -> tuple[Tensor, Tensor]:
        """H_X, [B, S, 2 * size], and the two directions' last states, [B, 2 * size]."""
        like, (count, width), size = self.embedding.weight, order.messages.shape, self.gru.hidden_size
        lengths = np.count_nonzero(order.messages, axis=1)
        longest_first = np.argsort(-lengths, kind="stable")
        packing = Packing.of(lengths[longest_first])
        rows, steps = longest_first[packing.rows], packing.steps
        words = self.dropout(self.embedding(on_device(order.words.message_id[order.messages[rows, steps]], like)))
        packed = np.zeros((count, width), np.int64)  # where each word is among the steps
        packed[rows, steps] = np.arange(len(rows))
        with torch.autocast(like.device.type, enabled=False):
            if like.is_cpu and (torch.is_grad_enabled() or hasattr(self.gru.weight_hh_l0, "packed")):
                mirrored = on_device(packed[rows, lengths[rows] - 1 - steps], like)
                ahead, back = self.gru.all_weights
                backwards = _run(back, words.index_select(0, mirrored), packing.sizes).index_select(0, mirrored)
                states = torch.cat([_run(ahead, words, packing.sizes), backwards], 1)
            else:
                states = self.gru(PackedSequence(words, torch.tensor(packing.sizes)))[0].data
        encoded = states.new_zeros(count * width, 2 * size).index_copy(
            0, on_device(rows * width + steps, like), states
        )
        ends = states.index_select(
            0, on_device(np.stack([packed[range(count), lengths - 1], packed[:, 0]]).ravel(), like)
        )
        return encoded.view(count, width, -1), torch.cat([ends[:count, :size], ends[count:, size:]], 1)


def _run(weights: list[nn.Parameter], words: Tensor, sizes: list[int]) -> Tensor:
    """One direction. On a CPU, nn.GRU's backward pass over packed steps is quadratic in their number."""
    from_input, from_state, input_bias, state_bias = weights
    times, states = Repeated(), [words.new_zeros(sizes[0], from_state.shape[1])]
    for gates in linear(words, from_input, input_bias).split(sizes):
        state = states[-1] if len(gates) == len(states[-1]) else states[-1][: len(gates)]
        states.append(gru_step(gates, times(state, from_state, state_bias), state))
    return torch.cat(states[1:])
