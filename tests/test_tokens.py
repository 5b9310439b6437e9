from collections import Counter

import pandas as pd
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from gtmn.data.preparation import count_words
from gtmn.data.tokens import lowered, split_column
from gtmn.text import clean, split, tokenize

PIECES = [
    *"""Hi don't U.S. ?! ... :) &amp; &gt; > @ann u/bo **so** ~~ [a](b) [deleted] http://a.b/c a.com jo@a.org
    555-010-9999 3.10 İ ΟΔΟΣ ẞ ’ 👍🏽 RT <url> <b> ( ) " . , / *""".split(),
    *[" ", " ", " ", "  ", "\n", "\t", "\x00", "\x1c", "\u2028", "\u00a0"],
]
TEXTS = st.one_of(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), st.text(max_size=20))


@given(st.lists(TEXTS, min_size=1, max_size=20))
def test_a_column_gets_the_tokens_that_each_text_gets_alone(texts):
    spelled, lengths = split_column(pa.chunked_array([texts[:3], texts[3:]], pa.string()))
    assert spelled.to_pylist() == [" ".join(split(clean(text))) for text in texts]
    assert lowered(spelled).to_pylist() == [" ".join(tokenize(text)) for text in texts]
    assert lengths.tolist() == [len(tokenize(text)) for text in texts]


def test_words_are_counted_by_side_by_response_and_by_their_spelling_within_a_sentence():
    spelled = ["Go to Rome , go . Rome", "Rome ? No Rome"]
    pairs = pd.DataFrame(
        {"message": ["a b a", "b"], "response": [own.lower() for own in spelled], "spelled": spelled}
    )
    counts = count_words(pairs)
    assert counts.in_messages == {"a": 2, "b": 2}
    assert counts.in_responses == Counter(" ".join(spelled).lower().split())
    assert counts.responses_with == {"go": 1, "to": 1, "rome": 2, ",": 1, ".": 1, "?": 1, "no": 1}
    assert counts.spellings == {"to": 1, "Rome": 2, ",": 1, "go": 1, ".": 1, "?": 1}
