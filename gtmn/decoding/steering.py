"""What a hypothesis loses for straying from its order, or for reading badly. Costs are in nats."""

import numpy as np

from gtmn.text import Kind
from gtmn.variables.order import Order

MISS = 1000.0  # times the variable's priority; no difference in probability outweighs it
_AWKWARD = 8.0
_UNMARKED = 5.0


def prospects(order: Order, prefixes: np.ndarray, ended: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[n, l] The tokens that each prefix still needs, and [n] the cost of the goals now out of its reach."""
    needed = order.tokens_needed(prefixes)[:, -1]
    left = np.where(ended, 0, order.length_range[1] - prefixes.shape[1])
    return needed, cost_of(order, needed > left[:, None])


def cost_of(order: Order, missed: np.ndarray) -> np.ndarray:
    return missed @ np.array([MISS * variable.priority for variable in order.variables])


def awkwardness(order: Order, prefixes: np.ndarray) -> np.ndarray:
    """[n] What each prefix's last word costs, if it is a cheap way to reach a length. END is 0.

    Told its length, the decoder ends on time whatever it was saying. A final mark is only likely after a
    whole sentence, so asking for one brings back the sense of what is complete.
    """
    words, (rows, step) = order.words, prefixes.shape
    earlier, last = prefixes[:, :-1], prefixes[:, -1]
    before = earlier[:, -1] if step > 1 else np.zeros(rows, np.int64)
    kind, kind_before = words.kind[last], words.kind[before]
    is_mark = (kind == Kind.TERMINAL) | (kind == Kind.MARK)
    stray = is_mark & ((kind_before == Kind.PADDING) | (kind_before == Kind.TERMINAL)) & ~words.bracket[last]
    stutter = (last == before) | ((kind == Kind.EMOJI) & (kind_before == Kind.EMOJI))
    cut_short = ((kind == Kind.TERMINAL) | (last == 0)) & words.dangling[before]
    said_before = (earlier == last[:, None]).any(1) * words.specificity[last]
    late_laugh = (kind == Kind.WORD) & (words.spoken_hash[last] == 0) & (step > 2)
    costs = _AWKWARD * ((stray | stutter | cut_short) + said_before + late_laugh / 2)

    # Charged with the word that fills the length, while the beam can still choose another.
    most = order.length_range[1]
    closing = np.flatnonzero(np.where(last == 0, step <= most, step == most))
    whole = prefixes[closing]
    kinds, places = words.kind[whole], np.arange(1, step + 1)
    unmarked = (places * (kinds == Kind.WORD)).max(1) > (places * (kinds == Kind.TERMINAL)).max(1)
    costs[closing] += _UNMARKED * unmarked + _AWKWARD * (words.bracket[whole].sum(1) % 2)
    return costs


def round_robin(keys: np.ndarray, costs: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """[B, M] Each message's candidates in the order in which they get a place in the beam.

    A word that meets a goal is dear, so plain beam search puts it off until it can only be stuck on the end.
    Candidates therefore compete in banks, by which goals they still owe, and the banks take turns (dynamic
    beam allocation, Post and Vilar 2018).
    """
    rows, places = np.arange(len(keys))[:, None], np.arange(keys.shape[1])
    by_key = np.argsort(-keys, axis=1, kind="stable")
    banks = ((needed > 0) @ 2.0 ** np.arange(needed.shape[2]))[rows, by_key]
    by_bank = np.argsort(banks, axis=1, kind="stable")
    banks, turn = banks[rows, by_bank], np.empty_like(by_key)
    turn[rows, by_bank] = places - np.maximum.accumulate(places * (banks != banks[:, places - 1]), axis=1)
    lost = np.where(np.isfinite(keys), costs // MISS, np.inf)[rows, by_key]
    return by_key[rows, np.lexsort((turn, lost))]
