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
    beams = [options.beam, min(4 * options.beam, MAX_BEAM), MAX_BEAM]
    beams = [1] * _SAMPLING_ROUNDS if options.samples else list(dict.fromkeys(beams))
    hopeless = order.impossible().any(1)
    found: list[list[Hypothesis]] = [[] for _ in range(len(order))]
    pending = np.arange(len(order))
    for attempt, beam in enumerate(beams):
        keep = max(counts) if options.n_best or attempt else 1
        pending = pending[np.argsort(np.count_nonzero(order.messages[pending], axis=1), kind="stable")]
        for rows in np.array_split(pending, -(-len(pending) // max(1, _HYPOTHESES_AT_ONCE // beam))):
            own_rngs = [rngs[row] for row in rows] if options.samples else []
            for row, more in zip(
                rows, search(network, order[rows].trimmed(), options, beam, keep, own_rngs), strict=True
            ):
                found[row] = sorted(found[row] + more, key=lambda hypothesis: -hypothesis.key)
        picks = [_pick(found, rows, count) for rows, count in zip(spans, counts, strict=True)]
        again = [
            row
            for rows, picked in zip(spans, picks, strict=True)
            for row, pick in picked[: len(rows)]
            if pick is None or (pick.missed and not hopeless[row])
        ]
        if not again:
            break
        pending = np.array(again)
    return [[(row, pick) for row, pick in picked if pick] for picked in picks]


def _pick(found: list[list[Hypothesis]], rows: np.ndarray, count: int) -> list[tuple[int, Hypothesis | None]]:
    """Each row's best response that no earlier row of the message took."""
    picked: list[tuple[int, Hypothesis | None]] = []
    for row in np.resize(rows, count):
        said = {pick.words for _, pick in picked if pick}
        picked.append((row, next((other for other in found[row] if other.words not in said), None)))
    return picked
