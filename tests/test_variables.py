"""The array code of each variable against its definition in plain Python."""

import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gtmn.lexicon import Lexicon

TEXTS = st.lists(st.sampled_from("i love it so zork quux baking hate . ? ! , :)".split()), min_size=1, max_size=30)
BATCHES = st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=4)


def by_definition(lexicon, message, response):
    words = [token for token in response if token.isalpha()]
    sentences = re.split(r"[.?!]", " ".join(response))
    return {
        "length": min(len(response), 25),
        "multiple_utterances": sum(len(re.findall(r"[a-z]+", sentence)) >= 3 for sentence in sentences) > 1,
        "copy_ratio": len(set(words) & set(message) - lexicon.too_common_to_copy) / len(response),
        "specificity": max(map(lexicon.specificity, words), default=0),
    }


@given(BATCHES)
def test_measures_equal_their_definitions(scheme, batch):
    for pair, measured in zip(batch, scheme.measure(scheme.pairs(*zip(*batch, strict=True))), strict=True):
        assert measured.pop("act") == scheme.measure(scheme.pairs([pair[0]], [pair[1]]))[0]["act"]
        assert measured == pytest.approx(by_definition(scheme.lexicon, *pair), abs=1e-4)


@given(BATCHES)
def test_a_response_meets_its_own_meta_word_and_never_owes_more_than_it_has_left(scheme, batch):
    pairs = scheme.pairs(*zip(*batch, strict=True))
    goals = np.stack([variable.goals(variable.measure_all(pairs)) for variable in scheme.variables], 1)
    order = scheme.order(pairs, goals)
    assert order.met(pairs.responses).all()
    left = (pairs.lengths[:, None] - np.arange(pairs.responses.shape[1] + 1)).clip(0)
    assert (order.tokens_needed(pairs.responses) <= left[..., None]).all()


def test_the_papers_specificity_is_normalised_inverse_word_frequency():
    counts = {"the": 900, "cat": 30, "purrs": 2}
    lexicon = Lexicon(responses_with=counts, scale="paper")
    iwf = {word: math.log(1 + 1000) / count for word, count in (counts | {"once": 1}).items()}
    for word in iwf:
        assert lexicon.specificity(word) == pytest.approx((iwf[word] - iwf["the"]) / (iwf["once"] - iwf["the"]))


def test_an_act_is_ordered_by_tag_or_by_name(scheme):
    spellings = ["qy", "yes-no-question", "Yes no question", "yes_no_question"]
    assert {scheme.parse({"act": spelling})["act"] for spelling in spellings} == {"yes-no-question"}
