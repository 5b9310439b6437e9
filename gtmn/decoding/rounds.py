"""Finishing the job: searching again, wider, for the orders that were missed or answered twice alike."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from gtmn.config import MAX_BEAM, Decoding
from gtmn.decoding.choices import reach_of
from gtmn.decoding.search import Hypothesis, best_first, search
from gtmn.model.network import Gtmes2s
from gtmn.pairs import pad
from gtmn.variables.order import Order

_HYPOTHESES_AT_ONCE = 200
_SCORES_WORTH_A_SEARCH = 1_000_000
_SAMPLING_ROUNDS = 8


def decode(
    network: Gtmes2s,
    order: Order,
    options: Decoding,
    counts: Sequence[int] | None = None,
    rngs: Sequence[np.random.Generator] = (),
) -> list[list[tuple[int, Hypothesis]]]:
    """For each message, `counts` different responses (default 1), each with its row of `order`.

    `order` has one row for each response wanted or, with `n_best`, for each message. Fewer responses come
    back only if no more were found.
    """
    counts = counts or [1] * len(order)
    spans = np.split(np.arange(len(order)), np.cumsum([1] * len(counts) if options.n_best else counts)[:-1])
    hopeless = order.impossible()
    found: list[list[Hypothesis]] = [[] for _ in range(len(order))]
    pending = np.arange(len(order))
    for attempt, (own, beam) in enumerate(_rounds(options)):
        keep = max(counts) if options.n_best or attempt else 1
        if network.reranks and not own.samples:
            beam = keep = network.reranks
        for rows, searched in in_batches(network, order, own, beam, keep, pending, rngs):
            for row, more in zip(rows, searched, strict=True):
                more = _reranked(network, order, row, more[:keep]) if network.reranks and more else more
                found[row] = best_first(found[row] + more)
        picks = [_pick(found, rows, count) for rows, count in zip(spans, counts, strict=True)]
        again = [
            row
            for rows, picked in zip(spans, picks, strict=True)
            for row, pick in picked[: len(rows)]
            if pick is None or (pick.missed and not hopeless[row].any())
        ]
        if not again:
            break
        pending = np.array(again)
    return [[(row, pick) for row, pick in picked if pick] for picked in picks]


def in_batches(
    network: Gtmes2s,
    order: Order,
    options: Decoding,
    beam: int,
    keep: int,
    rows: np.ndarray,
    rngs: Sequence[np.random.Generator] = (),
) -> Iterator[tuple[np.ndarray, list[list[Hypothesis]]]]:
    """`search` for these rows, with those together that need equally many words and have like lengths."""
    like = network.embedding.weight
    reach = reach_of(order[rows], len(like), options)
    alike = np.lexsort((np.count_nonzero(order.messages[rows], axis=1), reach))
    at_once = max(1, _HYPOTHESES_AT_ONCE * (20 if like.is_cuda else 1) // beam)
    groups = [alike] if like.is_cuda else _cut_where_it_pays(alike, reach * beam)
    for part in (part for group in groups for part in np.array_split(group, -(-len(group) // at_once))):
        own_rngs = [rngs[row] for row in rows[part]] if options.samples else []
        yield rows[part], search(network, order[rows[part]].trimmed(), options, beam, keep, own_rngs, reach[part])


def _cut_where_it_pays(ascending: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    """All rows of a search compute as many scores a step as its last, but another search has a cost too."""
    own = scores[ascending]
    saved = np.arange(1, len(own) + 1) * (own[-1] - own)
    if saved.max() < _SCORES_WORTH_A_SEARCH:
        return [ascending]
    return [
        group for half in np.split(ascending, [saved.argmax() + 1]) for group in _cut_where_it_pays(half, scores)
    ]


@torch.inference_mode()
def _reranked(network: Gtmes2s, order: Order, row: int, hypotheses: list[Hypothesis]) -> list[Hypothesis]:
    gains = network.rerank(order[np.full(len(hypotheses), row)].trimmed(), pad(h.words for h in hypotheses))
    return [replace(own, key=own.key + gain) for own, gain in zip(hypotheses, gains.tolist(), strict=True)]


def _rounds(options: Decoding) -> list[tuple[Decoding, int]]:
    """The options and the beam of each attempt. Where sampling keeps failing, beam search has the last word."""
    if options.samples:
        greedy = options.model_copy(update={"temperature": None, "top_k": None, "top_p": None})
        return [(options, 1)] * _SAMPLING_ROUNDS + [(greedy, MAX_BEAM)]
    return [(options, beam) for beam in dict.fromkeys([options.beam, min(4 * options.beam, MAX_BEAM), MAX_BEAM])]


def _pick(found: list[list[Hypothesis]], rows: np.ndarray, count: int) -> list[tuple[int, Hypothesis | None]]:
    """Each row's best response that no earlier row of the message took."""
    picked: list[tuple[int, Hypothesis | None]] = []
    for row in np.resize(rows, count):
        said = {pick.words for _, pick in picked if pick}
        picked.append((row, next((other for other in found[row] if other.words not in said), None)))
    return picked
