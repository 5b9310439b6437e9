import pytest
from hypothesis import given
from hypothesis import strategies as st

from gtmn.text import clean, detokenize, tokenize

TOKENS = (
    "i you don't well-known 3.10 7 u.s. mr. café 日本語 👍🏽 :) <3 . ? ! ... , : ; ( ) \" $ % / - com www".split()
)


@pytest.mark.parametrize(
    ("raw", "tokens"),
    [
        ("I don’t know!!", "i don't know !"),
        ("Really?!? It's $3.50... at 5 p.m.", "really ? it's $ 3.50 ... at 5 p.m."),
        ("Cafe\u0301 👨‍👩‍👧 привет", "café 👨‍👩‍👧 привет"),
        ("&amp;gt; quoted\n\nSee [this](http://a.b/c_(d)) **now** &amp; then", "see this now & then"),
        ("RT @ann: @bob thanks @cy", "thanks <user>"),
        ("jo@example.org, +1 (555) 010-9999, example.com/x", "<email> , <phone> , <url>"),
        ("[deleted]", ""),
        ('\x1b[32m<b>Hi</b><br/>if a <b and c> d, <a href="x">ok</a>\x1b[0m', "hi if a < b and c > d , ok"),
    ],
)
def test_tokens(raw, tokens):
    assert tokenize(raw) == tokens.split()


@pytest.mark.parametrize("text", ["I don't know.", 'He said "no", twice (50%). Why?', "Well... it's $5 :)"])
def test_capitals_and_spacing_come_back(text):
    assert detokenize(tokenize(text)) == text


@given(st.lists(st.sampled_from(TOKENS), max_size=12))
def test_written_text_reads_back_as_the_same_tokens(tokens):
    assert tokenize(detokenize(tokens)) == tokens


@given(st.text(max_size=60))
def test_no_character_of_cleaned_text_is_lost_in_tokens(text):
    letters = [character for character in clean(text).lower() if character.isalnum()]
    tokens = tokenize(text)
    assert len([character for token in tokens for character in token if character.isalnum()]) == len(letters)
    assert all(token and token != " " for token in tokens)
