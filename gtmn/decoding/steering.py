"""What a hypothesis loses for straying from its order, or for reading badly. Costs are in nats."""

import numpy as np

from gtmn.pairs import Pairs
from gtmn.text import Kind
from gtmn.variables.order import Order

MISS = 1000.0  # times the variable's priority; no difference in probability outweighs it
_AWKWARD = 8.0


def prospects(order: Order, prefixes: np.ndarray, ended: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[n, l] The tokens that each prefix still needs, and [n] the cost of the goals now out of its reach."""
    needed = order.tokens_needed(prefixes)[:, -1]
    left = np.where(ended, 0, order.length_range[1] - prefixes.shape[1])
    return needed, cost_of(order, needed > left[:, None])


def cost_of(order: Order, missed: np.ndarray) -> np.ndarray:
    return missed @ np.array([MISS * variable.priority for variable in order.variables])


def awkwardness(pairs: Pairs) -> np.ndarray:
    """[n] The cost of the cheap ways to reach a length: stray marks, stutters, and stopping mid-phrase.

    A response that has ended has 0 in its last column.
    """
    words, kind = pairs.responses, pairs.words.kind[pairs.responses]
    before, kind_before = np.pad(words[:, :-1], ((0, 0), (1, 0))), np.pad(kind[:, :-1], ((0, 0), (1, 0)))
    is_mark = (kind == Kind.TERMINAL) | (kind == Kind.MARK)
    stops = (kind == Kind.TERMINAL) | (kind == Kind.PADDING)
    stray = is_mark & np.isin(kind_before, (Kind.PADDING, Kind.TERMINAL))
    stutter = (words == before) | ((kind == Kind.EMOJI) & (kind_before == Kind.EMOJI))
    cut_short = stops & pairs.words.dangling[before]
    unclosed = (words[:, -1] == 0) & (pairs.words.bracket[words].sum(1) % 2 == 1)
    return _AWKWARD * ((stray | stutter | cut_short).sum(1) + unclosed)


def round_robin(keys: np.ndarray, costs: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """[B, M] Each message's candidates in the order in which they get a place in the beam.

    A word that meets a goal is dear, so plain beam search puts it off until it can only be stuck on the end.
    Candidates therefore compete in banks, by which goals they still owe, and the banks take turns (dynamic
    beam allocation, Post and Vilar 2018).
    """
    by_key = np.argsort(-keys, axis=1, kind="stable")
    banks = np.take_along_axis((needed > 0) @ 2.0 ** np.arange(needed.shape[2]), by_key, 1)
    by_bank = np.argsort(banks, axis=1, kind="stable")
    places = np.arange(keys.shape[1])
    starts = np.diff(np.take_along_axis(banks, by_bank, 1), axis=1, prepend=-1) != 0
    turn = np.empty_like(by_key)
    np.put_along_axis(turn, by_bank, places - np.maximum.accumulate(places * starts, axis=1), 1)
    lost = np.take_along_axis(np.where(np.isfinite(keys), costs // MISS, np.inf), by_key, 1)
    return np.take_along_axis(by_key, np.lexsort((turn, lost)), 1)
