import numpy as np
import pytest

from gtmn.metrics import commonest_share, expression


def test_the_commonest_response_counts_whole_responses():
    assert commonest_share(["a b a", "a b", "a b", ""]) == 2 / 4


def test_a_small_deviation_does_not_hide_copies_that_never_happen(scheme):
    pairs = scheme.pairs([["zork"]] * 10, [["i", "love", "it", "."]] * 10)
    goals = np.stack([variable.goals(variable.measure_all(pairs)) for variable in scheme.variables], 1)
    goals[0, scheme.names.index("copy_ratio")] = 0.25
    scores = expression(scheme.order(pairs, goals), pairs.responses)
    assert np.mean(scores["deviation"]["copy_ratio"]) == pytest.approx(0.25**2 / 10)
    assert scores["happened"]["copy_ratio"] == 0
    assert (np.mean(scores["accuracy"]["copy_ratio"]), np.mean(scores["accuracy"]["length"])) == (0.9, 1)
