"""Which next words a hypothesis may take, and which of them are worth a closer look."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gtmn.config import Decoding
from gtmn.decoding.steering import MISS
from gtmn.model.recurrence import on_device
from gtmn.pairs import unflatten
from gtmn.text import Kind
from gtmn.variables.order import Order

_FEWEST_CANDIDATES = 8
_FILTERED = 100.0  # outside top-k or top-p: taken only when a goal leaves no other way
_ALWAYS_IN_REACH = 1000
_BLOCK = 64


def reach_of(order: Order, vocabulary: int, options: Decoding) -> np.ndarray:
    """[B] How many of the commonest words each order can use: steering rules out all rarer ones.

    Only the rare marks and emoji among those are really lost.
    """
    if not options.steer:
        return np.full(len(order), vocabulary)
    reach, is_word = [], order.words.kind[:vocabulary] == Kind.WORD
    for start in range(0, len(order), _BLOCK):
        classes = order[start : start + _BLOCK].word_classes(np.arange(vocabulary)[None])
        usable = (classes[:, :, 0].any(1) | ~classes[:, :, 1].any(1)) & is_word
        usable[:, 0] = True
        reach.append(vocabulary - usable[:, ::-1].argmax(1))
    return np.concatenate(reach).clip(_ALWAYS_IN_REACH + len(options.blocked), vocabulary)


@dataclass(frozen=True)
class Columns:
    """For B messages, the W + S columns of the output layer: the W commonest words, then the message's."""

    words: np.ndarray  # [B, W + S] rows of the order's table
    own: np.ndarray  # [B, W + S] those that a message would have without its batch mates
    bias: Tensor  # [B, W + S] -inf on what may never be said, -MISS on what rules a goal out
    serving: list[Tensor]  # for each variable with word classes, [B, 1, M] the columns that serve it

    @classmethod
    def of(
        cls, order: Order, vocabulary: int, reach: np.ndarray, width: int, options: Decoding, like: Tensor
    ) -> "Columns":
        words = np.hstack([np.broadcast_to(np.arange(width), (len(order), width)), order.messages])
        own = np.hstack([words[:, :width] < reach[:, None], order.messages > 0])
        banned = order.words.kind == Kind.PLACEHOLDER
        banned[vocabulary - 1] = True  # UNKNOWN
        if options.blocked:
            banned |= np.fromiter(map(set(options.blocked).__contains__, order.words.text), bool)
        out_of_reach = (words >= reach[:, None]) & (words < vocabulary)
        bias, serving = np.where(banned[words] | out_of_reach, np.float32(-np.inf), np.float32(0)), []
        if options.steer:
            classes = np.concatenate([order.word_classes(words[:1, :width]), order.word_classes(order.messages)], 3)
            bias -= np.float32(MISS) * classes[:, :, 1].any(1)
            for serves in classes[:, :, 0].swapaxes(0, 1):
                columns = unflatten(np.flatnonzero(serves) % serves.shape[1], serves.sum(1))
                serving.append(on_device(np.where(columns > 0, columns, columns[:, :1])[:, None], like))
        return cls(words, own, on_device(bias, like), serving)

    def __getitem__(self, rows: np.ndarray) -> "Columns":
        serving = [columns[rows] for columns in self.serving]
        return Columns(self.words[rows], self.own[rows], self.bias[rows], serving)

    def allowed(self, log_probs: Tensor, taken: np.ndarray, no_repeat: int, max_tokens: int) -> Tensor:
        """[B, beam, W + S] `log_probs` with the bias, and -inf on what cannot follow the columns `taken`."""
        guide = (log_probs.view(len(self.words), -1, log_probs.shape[1]) + self.bias[:, None]).flatten(0, 1)
        step = taken.shape[1]
        if step == 0:
            guide[:, 0] = -torch.inf
        if step == max_tokens:
            guide[:, 1:] = -torch.inf
        if 0 < no_repeat <= step:
            starts = step - no_repeat + 1
            repeats = np.ones((len(taken), starts), bool)
            for shift in range(no_repeat - 1):
                repeats &= taken[:, shift : shift + starts] == taken[:, starts + shift, None]
            if repeats.any():
                guide[repeats.nonzero()[0], taken[:, no_repeat - 1 :][repeats]] = -torch.inf
        return guide.view(len(self.words), -1, log_probs.shape[1])

    def candidates(self, guide: Tensor, scores: np.ndarray, beam: int, steer: bool) -> np.ndarray:
        """[B, C] Places in each message's flattened `guide`; -1 for none.

        Unsteered, the likeliest continuations of all hypotheses, of which at most `beam` end. Steered, each
        hypothesis has its likeliest, END, and the likeliest that serves each goal.
        """
        messages, hypotheses, width = guide.shape
        if not steer:
            totals = guide + on_device(scores.reshape(messages, -1, 1), guide)
            return _largest(totals.flatten(1), 2 * beam).cpu().numpy()
        likeliest = _largest(guide, max(hypotheses + 1, _FEWEST_CANDIDATES))
        serving = [own.expand(-1, hypotheses, -1) for own in self.serving]
        serving = [own.gather(2, guide.gather(2, own).argmax(2, keepdim=True)) for own in serving]
        columns = np.sort(torch.cat([likeliest, torch.zeros_like(likeliest[..., :1]), *serving], 2).cpu().numpy())
        places = columns + width * np.arange(hypotheses)[:, None]
        places[..., 1:][columns[..., 1:] == columns[..., :-1]] = -1
        return places.reshape(messages, -1)


def _largest(values: Tensor, count: int) -> Tensor:
    """Where the `count` largest of the last dimension are. They lie in the blocks with the largest maxima,
    and a CPU finds maxima many times faster than it does topk.
    """
    width = values.shape[-1]
    if values.is_cuda or width < 4 * count * _BLOCK:
        return values.topk(min(count, width), sorted=False).indices
    whole = width - width % _BLOCK
    blocks = values[..., :whole].unflatten(-1, (-1, _BLOCK)).amax(-1).topk(count, sorted=False).indices
    rest = torch.arange(whole, width).expand(*values.shape[:-1], -1)
    places = torch.cat([(blocks[..., None] * _BLOCK + torch.arange(_BLOCK)).flatten(-2), rest], -1)
    return places.gather(-1, values.gather(-1, places).topk(count, sorted=False).indices)


def with_noise(guide: Tensor, options: Decoding, rngs: Sequence[np.random.Generator], own: np.ndarray) -> Tensor:
    """[B, 1, W + S] Values whose maximum is a sample (the Gumbel-max trick).

    A row draws noise for its `own` columns only, so that its batch mates do not change it.
    """
    logits = guide[:, 0] / (options.temperature or 1.0)
    if options.top_k or options.top_p:
        ranked, columns = logits.sort(descending=True, stable=True)
        out = torch.arange(ranked.shape[1], device=guide.device) >= (options.top_k or ranked.shape[1])
        probs = ranked.masked_fill(out, -torch.inf).softmax(1)
        out = out | (probs.cumsum(1) - probs >= (options.top_p or 2.0))
        logits = logits - _FILTERED * torch.zeros_like(logits).scatter(1, columns, out.to(logits.dtype))
    noise = np.zeros(logits.shape, np.float32)
    for row, (rng, columns) in enumerate(zip(rngs, own, strict=True)):
        noise[row, columns] = rng.gumbel(size=columns.sum())
    # Relative to the best and bounded, so that at no temperature does a difference outweigh a missed goal.
    noisy = logits + on_device(noise, logits)
    noisy = noisy - noisy.amax(1, keepdim=True)
    return torch.where(guide[:, 0].isfinite(), noisy.clamp(min=-MISS / 2), -torch.inf)[:, None]
