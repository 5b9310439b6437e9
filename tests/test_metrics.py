import math

import numpy as np
import pytest

from gtmn.metrics import bleu, commonest_share, distinct, expression


def test_bleu_equals_a_count_by_hand():
    precisions = [5 / 6, 3 / 5, 2 / 4, 1 / 3]
    expected = 100 * math.exp(1 - 7 / 6) * math.prod(precisions) ** 0.25
    assert bleu(["a b c d x f".split()], ["a b c d e f g".split()]) == pytest.approx(expected)


def test_diversity_is_over_all_responses():
    responses = [["a", "b", "a"], ["a", "b"], ["a", "b"], []]
    assert (distinct(responses, 1), distinct(responses, 2), commonest_share(responses)) == (2 / 7, 2 / 4, 2 / 4)


def test_a_small_deviation_does_not_hide_copies_that_never_happen(scheme):
    pairs = scheme.pairs([["zork"]] * 10, [["i", "love", "it", "."]] * 10)
    goals = np.stack([variable.goals(variable.measure_all(pairs)) for variable in scheme.variables], 1)
    goals[0, scheme.names.index("copy_ratio")] = 0.25
    scores = expression(scheme.order(pairs, goals), pairs.responses)
    assert scores["copy_ratio/squared_deviation"] == pytest.approx(0.25**2 / 10)
    assert (scores["copy_ratio/happened_when_asked"], scores["copy_ratio/met"], scores["length/met"]) == (0, 0.9, 1)
