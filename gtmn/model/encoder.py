"""Word embeddings and the biGRU over a message (section 4.1)."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from gtmn.variables.order import Order


def on_device(array: np.ndarray, like: Tensor) -> Tensor:
    """Floats take the type of `like` as well."""
    dtype = like.dtype if array.dtype.kind == "f" else None
    return torch.from_numpy(np.ascontiguousarray(array)).to(like.device, dtype, non_blocking=True)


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
        self.dropout = nn.Dropout(dropout)
        self.gru = nn.GRU(embedding_size, size, batch_first=True, bidirectional=True)

    def forward(self, order: Order) -> tuple[Tensor, Tensor]:
        """H_X, [B, S, 2 * size], and the two directions' last states, [B, 2 * size]."""
        ids = on_device(order.words.message_id[order.messages], self.embedding.weight)
        lengths = torch.from_numpy(np.count_nonzero(order.messages, axis=1))
        packed = pack_padded_sequence(self.dropout(self.embedding(ids)), lengths, True, enforce_sorted=False)
        states, last = self.gru(packed)
        return pad_packed_sequence(states, True, total_length=ids.shape[1])[0], torch.cat([*last], 1)
