"""What is measured on responses together with the meta-words ordered for them (section 6.4)."""

from collections import Counter
from typing import Any

import numpy as np

from gtmn.scoring.answers import FEWEST_IN_A_CLASS
from gtmn.scoring.ngrams import Texts
from gtmn.variables import Real
from gtmn.variables.order import Order


def commonest_share(responses: Texts) -> float:
    return max(Counter(map(tuple, responses)).values()) / len(responses)


def expression(order: Order, responses: np.ndarray) -> dict[str, Any]:
    """How well each measurable variable was expressed, as fields of `Answers`.

    Averages hide failure on what is rarely ordered, so a categorical variable also gets the mean over its
    classes, and a real one how often a goal above its lowest value had any effect.
    """
    accuracy, deviation, happened, by_class = {}, {}, {}, {}
    for variable, met in zip(order.variables, order.met(responses).T, strict=True):
        if not variable.measurable:
            continue
        name, goals = variable.name, order.goal(variable)
        accuracy[name] = met.astype(float).tolist()
        if isinstance(variable, Real):
            measured = np.array(variable.measure_all(order.pairs(responses)), float)
            deviation[name] = ((measured - np.array(list(map(variable.value, goals)))) ** 2).tolist()
            if (goals > 0).any():
                happened[name] = float(np.mean(measured[goals > 0] > variable.knots[0]))
        elif classes := [met[goals == g] for g in np.unique(goals) if (goals == g).sum() >= FEWEST_IN_A_CLASS]:
            by_class[name] = float(np.mean([of_class.mean() for of_class in classes]))
    return {"accuracy": accuracy, "deviation": deviation, "happened": happened, "by_class": by_class}
