"""Which next words a hypothesis may take, and which of them are worth a closer look."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gtmn.config import Decoding
from gtmn.decoding.steering import MISS
from gtmn.model.encoder import on_device
from gtmn.text import Kind
from gtmn.variables.order import Order

_FEWEST_CANDIDATES = 8
_FILTERED = 100.0  # outside top-k or top-p: taken only when a goal leaves no other way


@dataclass(frozen=True)
class Columns:
    """For B messages, the V + S columns of the output layer."""

    words: np.ndarray  # [B, V + S] rows of the order's table
    bias: Tensor  # [B, V + S] -inf on what may never be said, -MISS on what rules a goal out
    serves: Tensor  # [B, K, V + S] 0 on the words that serve each of K variables, else -inf

    @classmethod
    def of(cls, order: Order, vocabulary: int, options: Decoding, like: Tensor) -> "Columns":
        words = np.hstack([np.broadcast_to(np.arange(vocabulary), (len(order), vocabulary)), order.messages])
        banned = order.words.kind == Kind.PLACEHOLDER
        banned[vocabulary - 1] = True  # UNKNOWN
        if options.blocked:
            banned |= np.fromiter(map(set(options.blocked).__contains__, order.words.text), bool)
        bias = np.where(banned[words], np.float32(-np.inf), np.float32(0))
        serves = np.zeros((len(order), 0, words.shape[1]), bool)
        if options.steer:
            classes = np.concatenate(
                [order.word_classes(words[:1, :vocabulary]), order.word_classes(order.messages)], 3
            )
            serves = classes[:, :, 0]
            bias -= np.float32(MISS) * classes[:, :, 1].any(1)
        return cls(
            words,
            on_device(bias, like),
            on_device(np.where(serves, np.float32(0), np.float32(-np.inf)), like),
        )

    def __getitem__(self, rows: np.ndarray) -> "Columns":
        return Columns(self.words[rows], self.bias[rows], self.serves[rows])

    def allowed(self, log_probs: Tensor, taken: np.ndarray, no_repeat: int, max_tokens: int) -> Tensor:
        """[B, beam, V + S] `log_probs` with the bias, and -inf on what cannot follow the columns `taken`."""
        guide = (log_probs.view(len(self.words), -1, log_probs.shape[1]) + self.bias[:, None]).flatten(0, 1)
        step = taken.shape[1]
        if step == 0:
            guide[:, 0] = -torch.inf
        if step == max_tokens:
            guide[:, 1:] = -torch.inf
        if 0 < no_repeat <= step:
            grams = np.lib.stride_tricks.sliding_window_view(taken, no_repeat, axis=1)
            rows, starts = np.nonzero((grams[..., :-1] == taken[:, None, step - no_repeat + 1 :]).all(2))
            guide[rows, grams[rows, starts, -1]] = -torch.inf
        return guide.view(len(self.words), -1, log_probs.shape[1])

    def candidates(self, guide: Tensor) -> tuple[Tensor, Tensor]:
        """[B, beam, C] Values and columns: the likeliest, END, and the likeliest that serves each goal."""
        count = min(max(guide.shape[1] + 1, _FEWEST_CANDIDATES), guide.shape[2])
        likeliest = guide.topk(count).indices
        serving = [(guide + serves[:, None]).argmax(2, keepdim=True) for serves in self.serves.unbind(1)]
        columns = torch.cat([likeliest, torch.zeros_like(likeliest[..., :1]), *serving], 2)
        twice = (columns[..., None] == columns[..., None, :]).tril(-1).any(3)
        return guide.gather(2, columns).masked_fill(twice, -torch.inf), columns


def with_noise(guide: Tensor, options: Decoding, rngs: Sequence[np.random.Generator], widths: np.ndarray) -> Tensor:
    """[B, 1, V + S] Values whose maximum is a sample (the Gumbel-max trick).

    A row draws noise for its own `widths` columns only, so that its batch mates do not change it.
    """
    logits = guide[:, 0] / (options.temperature or 1.0)
    if options.top_k or options.top_p:
        ranked, columns = logits.sort(descending=True, stable=True)
        out = torch.arange(ranked.shape[1], device=guide.device) >= (options.top_k or ranked.shape[1])
        probs = ranked.masked_fill(out, -torch.inf).softmax(1)
        out = out | (probs.cumsum(1) - probs >= (options.top_p or 2.0))
        logits = logits - _FILTERED * torch.zeros_like(logits).scatter(1, columns, out.to(logits.dtype))
    noise = np.zeros(logits.shape, np.float32)
    for row, (rng, width) in enumerate(zip(rngs, widths, strict=True)):
        noise[row, :width] = rng.gumbel(size=width)
    # Relative to the best and bounded, so that at no temperature does a difference outweigh a missed goal.
    noisy = logits + on_device(noise, logits)
    noisy = noisy - noisy.amax(1, keepdim=True)
    return torch.where(guide[:, 0].isfinite(), noisy.clamp(min=-MISS / 2), -torch.inf)[:, None]
