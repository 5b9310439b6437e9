"""Batched beam search. Sampling is the same search with a beam of one and noise."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from gtmn.config import Decoding
from gtmn.decoding.choices import Columns, reach_of, with_noise
from gtmn.decoding.steering import awkwardness, cost_of, prospects, round_robin
from gtmn.model.network import Gtmes2s
from gtmn.model.recurrence import on_device
from gtmn.variables.order import Order


@dataclass(frozen=True)
class Hypothesis:
    words: tuple[int, ...]  # rows of the order's table
    score: float  # log P(Y | X, M)
    key: float  # what it is ranked by: the score less steering's costs
    missed: bool


@torch.inference_mode()
def search(
    network: Gtmes2s,
    order: Order,
    options: Decoding,
    beam: int,
    keep: int = 1,
    rngs: Sequence[np.random.Generator] = (),
    reach: np.ndarray | None = None,
) -> list[list[Hypothesis]]:
    """Each message's finished hypotheses, best first. A message stops once its `keep` best are certain."""
    found: list[list[Hypothesis]] = [[] for _ in range(len(order))]
    like, vocabulary = network.embedding.weight, network.embedding.num_embeddings
    reach = reach_of(order, vocabulary, options) if reach is None else reach
    scored = network.output.enough(int(reach.max()))
    columns = Columns.of(order, vocabulary, reach, scored, options, like)
    source, state = network.start(order)

    # The live hypotheses, equally many for each live message: one at first, then up to `beam`.
    live = np.arange(len(order))
    taken = prefixes = np.zeros((len(order), 0), np.int64)  # as columns and as words
    previous, scores, flaws = np.zeros(len(order), np.int64), np.zeros(len(order)), np.zeros(len(order))
    needed = order.tokens_needed(previous[:, None])[:, 0]
    while len(live):
        log_probs, state = network.step(order, source, state, previous, needed, scored)
        log_probs[:, 0].clamp_(min=-200)  # a response must always be able to end
        guide = columns.allowed(log_probs, taken, options.no_repeat, order.max_tokens)
        if options.samples:
            guide = with_noise(guide, options, [rngs[message] for message in live.tolist()], columns.own)
        places = columns.candidates(guide, scores, beam, options.steer)

        # From here on, one entry for each candidate, message by message.
        owner = np.arange(len(live)).repeat(places.shape[1])
        flat = owner * guide[0].numel() + places.ravel().clip(0)
        parent, column = np.divmod(flat, guide.shape[2])
        gains, worth = (values.take(on_device(flat, like)).cpu().numpy() for values in (log_probs, guide))
        worth[places.ravel() < 0] = -np.inf
        extended = np.hstack([prefixes[parent], columns.words[owner, column, None]])
        totals = np.where(np.isfinite(worth), scores[parent] + gains, -np.inf)
        ended, orders = column == 0, order[owner]
        needs, costs = prospects(orders, extended, ended)
        costs = costs * options.steer
        flawed = flaws[parent] + (awkwardness(orders, extended) if options.steer else 0)
        fluent = (np.where(np.isfinite(totals), worth, -np.inf) if options.samples else totals) - flawed
        keys = (fluent - costs).reshape(len(live), -1)

        width = min(beam, keys.shape[1])
        finishing = np.flatnonzero(ended & np.isfinite(totals) & (keys >= np.sort(keys)[:, -width, None]).ravel())
        if len(finishing):
            misses = np.zeros(len(finishing))
            if options.steer:
                misses = cost_of(order, ~orders[finishing].met(extended[finishing]))
            final = (totals if options.samples else fluent)[finishing] - misses
            fields = (live[owner[finishing]], extended[finishing, :-1], totals[finishing], final, misses > 0)
            for message, words, *rest in zip(*(field.tolist() for field in fields), strict=True):
                found[message].append(Hypothesis(tuple(words), *rest))

        keys = np.where(ended.reshape(keys.shape), -np.inf, keys)
        banks = (needs * options.steer).reshape(*keys.shape, -1)
        best = round_robin(keys, costs.reshape(keys.shape), banks)[:, :width]
        to_beat = np.array([_to_beat(found[message], keep, options.samples) for message in live])
        going = np.flatnonzero(keys.max(1) > to_beat)
        kept = (best + keys.shape[1] * np.arange(len(live))[:, None])[going].ravel()
        if len(going) < len(live):
            live, order, columns, source = (
                live[going],
                order[going],
                columns[going],
                source[on_device(going, like)],
            )
        state = state[on_device(parent[kept], like)]
        taken, prefixes = np.hstack([taken[parent[kept]], column[kept, None]]), extended[kept]
        previous, needed = prefixes[:, -1], needs[kept]
        scores, flaws = np.where(ended, -np.inf, totals)[kept], flawed[kept]
    return [best_first(hypotheses) for hypotheses in found]


def best_first(hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
    return sorted(hypotheses, key=lambda hypothesis: -hypothesis.key)


def _to_beat(found: list[Hypothesis], keep: int, samples: bool) -> float:
    """Keys only fall as hypotheses grow, so one that is below this can be dropped."""
    if samples and found:
        return np.inf
    return sorted(hypothesis.key for hypothesis in found)[-keep] if len(found) >= keep else -np.inf
