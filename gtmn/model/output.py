"""Output layers: the paper's full softmax, and a two-level one that can copy."""

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtmn.lexicon import Lexicon
from gtmn.model.encoder import Embedding, on_device
from gtmn.variables.order import Order
from gtmn.variables.scheme import Scheme

_HEAD_WORDS = 256
_BAND_GROWTH = 1.3
_BONUS_SCALE = 4.0
_EXCLUDED = -1e4  # finite, so that a row with nothing to copy gives no NaN
_CHUNK_LOGITS = 1 << 23


@dataclass(frozen=True)
class Features:
    """What the output layer sees at n steps."""

    word: Tensor  # e(y_{t-1})
    reading: Tensor | None  # o_t
    state: Tensor  # s_t
    context: Tensor  # C_t


def _log_frequencies(lexicon: Lexicon) -> Tensor:
    counts = torch.tensor([lexicon.responses_with.get(word, 0) + 1.0 for word in lexicon.response_words])
    counts[0], counts[-1] = counts.max() * 2, counts.max() / 4  # END and UNKNOWN are not counted
    return (counts / counts.sum()).log()


class FullSoftmax(nn.Module):
    """Eq. 9, reading the previous word where the paper prints the one being predicted."""

    def __init__(self, lexicon: Lexicon, size: int, has_memory: bool, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.words = nn.Linear((2 + has_memory) * size, len(lexicon.response_words))
        self.words.bias.data = _log_frequencies(lexicon)

    def prepare(self, order: Order, encoded: Tensor) -> tuple[Tensor, ...]:
        return ()

    def _inputs(self, features: Features) -> Tensor:
        parts = (features.word, features.reading, features.state)
        return self.dropout(torch.cat([part for part in parts if part is not None], 1))

    def nll(
        self, features: Features, prepared: tuple[Tensor, ...], order: Order, rows: np.ndarray, targets: np.ndarray
    ) -> Tensor:
        ids = on_device(order.words.response_id[targets], features.state)
        return F.cross_entropy(self.words(self._inputs(features)), ids, reduction="none")

    def log_probs(self, features: Features, prepared: tuple[Tensor, ...], order: Order, rows: np.ndarray) -> Tensor:
        log_probs = self.words(self._inputs(features)).log_softmax(1)
        return F.pad(log_probs, (0, len(order.words) - log_probs.shape[1]), value=-torch.inf)


class BandedSoftmax(nn.Module):
    """First choose a common word, a band of rarer words of like frequency, or to copy; then the word.

    Training only scores the words in the target's band, a few hundred on average, yet the distribution is
    exact. Bands are narrow in frequency, so a variable's word classes become bonuses on the first choice.
    Word vectors are tied to the decoder's embedding.
    """

    def __init__(self, scheme: Scheme, embedding: Embedding, has_memory: bool, context_size: int, dropout: float) -> None:
        super().__init__()
        size, words = embedding.embedding_dim, embedding.num_embeddings
        self.edges = [0, min(_HEAD_WORDS, words)]
        while self.edges[-1] < words:
            edge = int(self.edges[-1] * _BAND_GROWTH)
            self.edges.append(edge if edge * 1.1 < words else words)
        self.sizes = np.diff(self.edges).tolist()
        bands = list(itertools.pairwise(self.edges[1:]))
        self.group_names = [f"band from {start}" for start, _ in bands] + ["copy"]
        self.stand_ins = np.array([*range(self.sizes[0]), *((start + end) // 2 for start, end in bands), 0])
        self.class_names = [f"{v.name} {role}" for v in scheme.variables if v.has_word_classes for role in "+-"]
        self.class_names.append("copyable")

        self.tied = (embedding,)  # in a tuple, so that it is stored once
        self.mix = nn.Sequential(
            nn.Dropout(dropout),
            nn.Linear((2 + has_memory) * size + context_size, size),
            nn.GELU(),
            nn.LayerNorm(size),
        )
        frequencies = _log_frequencies(scheme.lexicon)
        self.word_bias = nn.Parameter(frequencies)
        self.groups = nn.Linear(size, len(self.group_names))
        self.groups.bias.data = torch.tensor([*(frequencies[a:b].logsumexp(0) for a, b in bands), -3.0])
        self.bonus = nn.Linear(size, len(self.class_names))
        nn.init.zeros_(self.bonus.weight)
        self.pointer = nn.Linear(context_size, size, bias=False)

    def prepare(self, order: Order, encoded: Tensor) -> tuple[Tensor, ...]:
        """Per message: the pointer's keys, and the classes of the first choices and of the message's words."""
        # A batch's table of words need not hold the vocabulary, so the stand-ins are looked up in their own.
        first = order.with_words(self.stand_in_words).word_classes(len(order.words) + np.arange(len(self.stand_ins))[None])
        raise NotImplementedError
