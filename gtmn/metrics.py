"""Scores of a set of responses (section 6.4)."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics.bleu import BLEU

from gtmn.variables import Real
from gtmn.variables.order import Order

Texts = Sequence[Sequence[str]]
_FEWEST_IN_A_CLASS = 10


def bleu(responses: Texts, references: Texts) -> float:
    """Corpus BLEU-4 on tokens, from 0 to 100."""
    scorer = BLEU(tokenize="none", force=True)
    return scorer.corpus_score(list(map(" ".join, responses)), [list(map(" ".join, references))]).score


def distinct(responses: Texts, n: int) -> float:
    grams = [tuple(text[start : start + n]) for text in responses for start in range(len(text) - n + 1)]
    return len(set(grams)) / max(len(grams), 1)


def commonest_share(responses: Texts) -> float:
    return max(Counter(map(tuple, responses)).values()) / len(responses)


def expression(order: Order, responses: np.ndarray) -> dict[str, float]:
    """How well each measurable variable was expressed.

    `met` is the accuracy. Averages hide failure on what is rarely ordered, so a categorical variable also
    gets the mean over its classes, and a real one how often a goal above its lowest value had any effect.
    """
    scores: dict[str, float] = {}
    for variable, met in zip(order.variables, order.met(responses).T, strict=True):
        if not variable.measurable:
            continue
        goals = order.goal(variable)
        own = {"met": met.mean()}
        if isinstance(variable, Real):
            measured = np.array(variable.measure_all(order.pairs(responses)), float)
            own["squared_deviation"] = np.mean((measured - np.array(list(map(variable.value, goals)))) ** 2)
            if (goals > 0).any():
                own["happened_when_asked"] = np.mean(measured[goals > 0] > variable.knots[0])
        elif classes := [met[goals == g] for g in np.unique(goals) if (goals == g).sum() >= _FEWEST_IN_A_CLASS]:
            own["met_by_class"] = np.mean([of_class.mean() for of_class in classes])
        scores |= {f"{variable.name}/{name}": float(value) for name, value in own.items()}
    return scores
