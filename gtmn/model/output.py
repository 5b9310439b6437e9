"""Output layers: the paper's full softmax, and a two-level one that can copy.

Both give probabilities over V + S columns: the vocabulary, then the message's words outside it.
"""

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtmn.lexicon import Lexicon
from gtmn.model.dropout import Dropout
from gtmn.model.encoder import Embedding
from gtmn.model.products import Linear, linear, pack, raw_linear, rows_padded
from gtmn.model.recurrence import on_device
from gtmn.variables.order import Order
from gtmn.variables.scheme import Scheme

_HEAD_WORDS = 256
_BAND_GROWTH = 1.3
_BONUS_SCALE = 4.0
_ROWS_AT_ONCE = 16
_EXCLUDED = -1e4  # finite, so that no sum of log-probabilities gives NaN

Band = tuple[Tensor, Tensor]  # its words' vectors and biases


@dataclass(frozen=True)
class Features:
    """What the output layer sees at n steps."""

    word: Tensor  # e(y_{t-1})
    state: Tensor  # s_t
    context: Tensor  # C_t
    reading: Tensor | None  # o_t
    rows: np.ndarray  # [n] each step's message
    slots: np.ndarray | None  # [n] its number among that message's steps; None if they come in equal runs

    def __getitem__(self, steps: np.ndarray) -> "Features":
        places = on_device(steps, self.state)
        word, state, context = (part.index_select(0, places) for part in (self.word, self.state, self.context))
        reading = None if self.reading is None else self.reading.index_select(0, places)
        slots = None if self.slots is None else self.slots[steps]
        return Features(word, state, context, reading, self.rows[steps], slots)

    def joined(self, with_context: bool) -> Tensor:
        parts = (self.word, self.state, self.context if with_context else None, self.reading)
        return torch.cat([part for part in parts if part is not None], 1)

    def times(self, queries: Tensor, keys: Tensor) -> Tensor:
        """[n, M] Each step's query, [n, k], times its own message's keys, [B, k, M], without copying those."""
        if self.slots is None:
            return queries.view(len(keys), -1, queries.shape[1]).bmm(keys).flatten(0, 1)
        width = int(self.slots.max()) + 1
        places = on_device(self.rows * width + self.slots, queries)
        grid = queries.new_zeros(len(keys) * width, queries.shape[1]).index_copy(0, places, queries)
        return (grid.view(len(keys), width, -1) @ keys).flatten(0, 1).index_select(0, places)


def _log_frequencies(lexicon: Lexicon) -> Tensor:
    counts = torch.tensor([lexicon.responses_with.get(word, 0) + 1.0 for word in lexicon.response_words])
    counts[0], counts[-1] = counts.max() * 2, counts.max() / 4  # END and UNKNOWN are not counted
    return (counts / counts.sum()).log()


class FullSoftmax(nn.Module):
    """Eq. 9, reading the previous word where the paper prints the one being predicted."""

    def __init__(self, lexicon: Lexicon, size: int, has_memory: bool, dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.words = Linear((2 + has_memory) * size, len(lexicon.response_words))
        self.words.bias.data = _log_frequencies(lexicon)
        self.row_names = {"words": lexicon.response_words}

    def prepare(self, order: Order, encoded: Tensor) -> tuple[Tensor, ...]:
        return ()

    def enough(self, words: int) -> int:
        """How many of the commonest words `log_probs` scores, if `words` are wanted."""
        return words

    def logits(self, features: Features, order: Order) -> Tensor:
        return raw_linear(self.dropout(features.joined(False)), self.words.weight, self.words.bias)

    def nll(self, features: Features, prepared: tuple[Tensor, ...], order: Order, targets: np.ndarray) -> Tensor:
        wanted = on_device(order.words.response_id[targets], features.state)
        if wanted.is_cuda:
            return F.cross_entropy(self.logits(features, order), wanted, reduction="none")
        # Padded here, since cutting the padding off the logits would copy their gradient.
        steps = np.arange(rows_padded(len(targets))).clip(max=len(targets) - 1)
        return _NllInPlace.apply(self.logits(features[steps], order), wanted[steps])[: len(targets)]

    def log_probs(self, features: Features, prepared: tuple[Tensor, ...], order: Order, words: int) -> Tensor:
        log_probs = self.logits(features, order).log_softmax(1)[:, :words]
        return F.pad(log_probs, (0, order.messages.shape[1]), value=-torch.inf)


class _NllInPlace(torch.autograd.Function):
    """Cross entropy that turns the logits into their own gradient, a few rows at a time and so in the cache.

    F.cross_entropy passes through four [N, V] tensors. This takes any logits, in bf16 too, and needs no other.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> Tensor:
        ctx.gradient, losses = logits.detach(), []
        for rows, wanted in zip(
            ctx.gradient.split(_ROWS_AT_ONCE), targets[:, None].split(_ROWS_AT_ONCE), strict=True
        ):
            log_probs = rows.log_softmax(1, torch.promote_types(rows.dtype, torch.float32))
            losses.append(-log_probs.gather(1, wanted))
            if ctx.needs_input_grad[0]:
                rows.copy_(log_probs.exp_().scatter_(1, wanted, (-losses[-1]).expm1()))
        return torch.cat(losses)[:, 0]

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor, None]:
        gradient, ctx.gradient = ctx.gradient, None
        return gradient.mul_(weights[:, None].to(gradient.dtype)), None


class BandedSoftmax(nn.Module):
    """First choose a common word, a band of rarer words of like frequency, or a place in the message.

    Training only scores the words in the target's band, a few hundred on average, yet the distribution is
    exact. Bands are narrow in frequency, so a variable's word classes become bonuses on the first choice.
    Word vectors are tied to the decoder's embedding.
    """

    def __init__(
        self, scheme: Scheme, embedding: Embedding, has_memory: bool, context_size: int, dropout: float
    ) -> None:
        super().__init__()
        size, words = embedding.embedding_dim, embedding.num_embeddings
        self.edges = [0, min(_HEAD_WORDS, words - 1)]
        while self.edges[-1] < words - 1:
            edge = int(self.edges[-1] * _BAND_GROWTH)
            self.edges.append(edge if edge * 1.1 < words else words - 1)
        self.edges.append(words)  # UNKNOWN is a band of its own
        self.sizes = np.diff(self.edges).tolist()
        bands = list(itertools.pairwise(self.edges[1:]))
        self.stand_ins = np.array([*range(self.sizes[0]), *((start + end) // 2 for start, end in bands)])
        self.band_of = np.repeat(np.arange(len(self.sizes)), self.sizes)
        self.choice_of = np.where(self.band_of == 0, np.arange(words), self.sizes[0] + self.band_of - 1)
        classes = [f"{v.name} {role}" for v in scheme.variables if v.has_word_classes for role in "+-"]
        self.row_names = {
            "word_bias": scheme.lexicon.response_words,
            "bands": [*(f"from {start}" for start, _ in bands[:-1]), "unknown"],
            "bonus": [*classes, "in the message", "copyable"],
        }

        self.tied = (embedding,)  # in a tuple, so that it is stored once
        self.mix = nn.Sequential(
            Dropout(dropout),
            Linear((2 + has_memory) * size + context_size, size),
            nn.GELU(),
            nn.LayerNorm(size),
        )
        frequencies = _log_frequencies(scheme.lexicon)
        self.word_bias = nn.Parameter(frequencies)
        self.bands = nn.Linear(size, len(bands))
        self.bands.bias.data = torch.stack([frequencies[start:end].logsumexp(0) for start, end in bands])
        self.bonus = nn.Linear(size, len(classes) + 2)
        nn.init.zeros_(self.bonus.weight)
        self.bonus.bias.data = torch.tensor([0.0] * len(classes) + [-5 / _BONUS_SCALE, 0.0])
        self.pointer = Linear(context_size, size, bias=False)
        self.packed: list[Band] = []

    def _split(self) -> list[Band]:
        return list(zip(self.tied[0].weight.split(self.sizes), self.word_bias.split(self.sizes), strict=True))

    def pack(self) -> None:
        self.packed = [(pack(vectors), biases) for vectors, biases in self._split()]

    def prepare(self, order: Order, encoded: Tensor) -> tuple[Tensor, ...]:
        """Per message: the pointer's keys, the classes of every first choice, and which are padding."""
        blank = replace(order, messages=order.messages[:, :1] * 0)  # a band's stand-in is no copy
        classes = np.concatenate([blank.word_classes(self.stand_ins[None]), order.word_classes(order.messages)], 3)
        own = np.stack([order.messages > 0, order.words.copyable[order.messages]], 1)
        own = np.pad(own, ((0, 0), (0, 0), (len(self.stand_ins), 0)))
        classes = np.concatenate([classes.reshape(len(order), -1, own.shape[2]), own], 1)
        keys = self.pointer(encoded).transpose(1, 2) * self.pointer.out_features**-0.5
        padding = on_device((order.messages == 0) * np.float32(_EXCLUDED), self.word_bias)
        return keys, on_device(classes * np.float32(_BONUS_SCALE), self.word_bias), padding

    def _first_choice(self, features: Features, prepared: tuple[Tensor, ...], head: Band) -> tuple[Tensor, Tensor]:
        keys, classes, padding = prepared
        mixed = self.mix(features.joined(True))
        places = features.times(mixed, keys) + padding[on_device(features.rows, padding)]
        logits = torch.cat([linear(mixed, *head), self.bands(mixed), places], 1)
        return mixed, logits + features.times(self.bonus(mixed), classes)

    def nll(self, features: Features, prepared: tuple[Tensor, ...], order: Order, targets: np.ndarray) -> Tensor:
        """An unknown word counts as UNKNOWN only if the message does not hold it; otherwise it must be copied."""
        layers = self._split()
        mixed, logits = self._first_choice(features, prepared, layers[0])
        first = logits.log_softmax(1)
        ids = order.words.response_id[targets]
        said = (
            first.gather(1, on_device(self.choice_of[ids, None], first)) - self._within(mixed, ids, layers)[:, None]
        )
        copies = (order.messages[features.rows] == targets[:, None]) & (targets[:, None] > 0)
        ways = np.hstack([~(copies.any(1) & (ids != targets))[:, None], copies])
        paths = torch.cat([said, first[:, len(self.stand_ins) :]], 1)
        return -paths.masked_fill(on_device(~ways, paths), _EXCLUDED).logsumexp(1)

    def _within(self, mixed: Tensor, ids: np.ndarray, layers: Sequence[Band]) -> Tensor:
        """[n] Each word's NLL given its band, and 0 for a common word."""
        bands = self.band_of[ids]
        by_band, counts = np.argsort(bands, kind="stable"), np.bincount(bands, minlength=len(self.sizes)).tolist()
        inputs = mixed.index_select(0, on_device(by_band, mixed)).split(counts)
        wanted = on_device((ids - np.array(self.edges)[bands])[by_band], mixed).split(counts)
        within = [self.word_bias.new_zeros(counts[0])] + [
            F.cross_entropy(F.linear(inputs[band], *layers[band]), wanted[band], reduction="none")
            for band in range(1, len(counts))
        ]
        return torch.cat(within).index_select(0, on_device(np.argsort(by_band), mixed))

    def enough(self, words: int) -> int:
        return self.edges[bisect.bisect_left(self.edges, words)]

    def log_probs(self, features: Features, prepared: tuple[Tensor, ...], order: Order, words: int) -> Tensor:
        """Exact for each word scored, since a band's probability does not depend on the words in other bands."""
        head, messages, layers = self.sizes[0], order.messages, self.packed or self._split()
        mixed, logits = self._first_choice(features, prepared, layers[0])
        first = logits.log_softmax(1)
        chosen = first[:, head : head + self.edges.index(words) - 1, None].unbind(1)
        within = [
            raw_linear(mixed, *layer).log_softmax(1).add_(own)
            for layer, own in zip(layers[1:], chosen, strict=False)
        ]
        places = first[:, len(self.stand_ins) :]
        log_probs = torch.cat([first[:, :head], *within, torch.full_like(places, -torch.inf)], 1)
        # A word of the message has its own probability and that of each place where it stands.
        same = messages[:, :, None] == messages[:, None]
        columns = on_device(np.where(messages < words, messages, words + same.argmax(2))[features.rows], first)
        copied = (places.exp().view(len(order), -1, messages.shape[1]) @ on_device(same * 1.0, first)).flatten(0, 1)
        return log_probs.scatter_(1, columns, torch.logaddexp(log_probs.gather(1, columns), copied.log_()))
