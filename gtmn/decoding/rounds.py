"""Finishing the job: searching again, wider, for the orders that were missed or answered twice alike."""

from collections.abc import Sequence

import numpy as np

from gtmn.config import MAX_BEAM, Decoding
from gtmn.decoding.search import Hypothesis, search
from gtmn.model.network import Gtmes2s
from gtmn.variables.order import Order

_HYPOTHESES_AT_ONCE = 200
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
        pending = pending[np.argsort(np.count_nonzero(order.messages[pending], axis=1), kind="stable")]
        for rows in np.array_split(pending, -(-len(pending) // max(1, _HYPOTHESES_AT_ONCE // beam))):
            own_rngs = [rngs[row] for row in rows] if own.samples else []
            searched = search(network, order[rows].trimmed(), own, beam, keep, own_rngs)
            for row, more in zip(rows, searched, strict=True):
                found[row] = sorted(found[row] + more, key=lambda hypothesis: -hypothesis.key)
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
