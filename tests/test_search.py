import itertools
from collections import Counter

import numpy as np
import pytest
import torch

from gtmn.config import Decoding, VariableConfig
from gtmn.data.split import Batch
from gtmn.decoding.search import search
from gtmn.lexicon import Lexicon
from gtmn.pairs import pad
from gtmn.variables.scheme import Scheme
from tests.models import PAPER_NETWORK, configured, scrambled, untrained

WORDS = ["cat", "dog", "sun", "sea"]


def tiny(settings, length):
    """A network with four words and responses of up to four, and an order for one message."""
    lexicon = Lexicon(["", *WORDS, "<unk>"], ["", *WORDS, "<unk>"], dict.fromkeys(WORDS, 2))
    scheme = Scheme([VariableConfig(name="length")], lexicon, 4)
    network = scrambled(untrained(configured(network=settings), scheme).generator)
    return network, scheme.order(scheme.pairs([["dog", "zork", "zork"]], [[]]), np.float32([[length - 1]]))


def exhaustive(network, order, sayable):
    """Every response with its log-probability, likeliest first."""
    rows = [list(order.words.text).index(word) for word in sayable]
    responses = [words for length in range(1, 5) for words in itertools.product(rows, repeat=length)]
    with torch.no_grad():
        scores = network.log_likelihoods(Batch(order[np.zeros(len(responses), int)], pad(responses)))
    return sorted(zip(responses, scores, strict=True), key=lambda pair: -pair[1])


@pytest.mark.parametrize(("settings", "sayable"), [({}, [*WORDS, "zork"]), (PAPER_NETWORK, WORDS)])
@pytest.mark.parametrize("no_repeat", [0, 1, 2])
def test_a_beam_wider_than_the_vocabulary_equals_exhaustive_search(settings, sayable, no_repeat):
    network, order = tiny(settings, 3)

    def repeats(words):
        grams = [words[start : start + no_repeat] for start in range(len(words) - no_repeat + 1)]
        return no_repeat and len(set(grams)) < len(grams)

    expected = [pair for pair in exhaustive(network, order, sayable) if not repeats(pair[0])][:40]
    found = search(network, order, Decoding(steer=False, no_repeat=no_repeat), beam=1000, keep=40)[0][:40]
    assert [hypothesis.words for hypothesis in found] == [words for words, _ in expected]
    np.testing.assert_allclose([h.score for h in found], [score for _, score in expected], atol=1e-4)


@pytest.mark.parametrize("length", [1, 2, 3, 4])
def test_steering_finds_the_likeliest_response_that_obeys(length):
    network, order = tiny({}, length)
    ranked = [words for words, _ in exhaustive(network, order, [*WORDS, "zork"])]
    expected = next(words for words in ranked if len(words) == len(set(words)) == length)
    assert search(network, order, Decoding(no_repeat=1), beam=1000)[0][0].words == expected


@pytest.mark.parametrize(
    ("options", "power", "kept"),
    [({"temperature": 1.0}, 1, 5), ({"temperature": 2.0}, 0.5, 5), ({"top_k": 2}, 1, 2)],
)
def test_first_words_are_sampled_in_proportion(options, power, kept):
    network, order = tiny({}, 3)
    with torch.no_grad():
        needed = order.tokens_needed(np.zeros((1, 1), int))[:, 0]
        probs = network.step(order, *network.start(order), np.zeros(1, int), needed, 6)[0][0].exp().numpy()
    by_row = {1: probs[1], 2: probs[2], 3: probs[3], 4: probs[4], 6: probs[7]}
    weights = {row: prob**power for row, prob in Counter(by_row).most_common(kept)}
    rngs = np.random.default_rng(0).spawn(3000)
    found = search(network, order[np.zeros(3000, int)], Decoding(steer=False, **options), 1, 1, rngs)
    drawn = Counter(hypotheses[0].words[0] for hypotheses in found)
    assert set(drawn) <= set(weights)
    for row, weight in weights.items():
        assert drawn[row] / 3000 == pytest.approx(weight / sum(weights.values()), abs=0.03)
