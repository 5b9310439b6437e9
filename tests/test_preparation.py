import random
from collections import Counter

import pytest

from gtmn.data import preparation
from gtmn.errors import UserError
from tests.chats import chats, filtered, prepared, write_lines
from tests.models import configured


def pair(message, response):
    return {"message": message, "response": response}


def test_each_rule_of_the_paper_drops_what_it_should(tmp_path):
    records = [pair("Hi there", "Hello."), pair("hi  THERE", "hello ."), pair("[deleted]", "what")]
    records += [pair("Big news", "RT @ann: Big news")]
    records += [pair("a " * 30, "fits"), pair("a " * 31, "over"), pair("over", "a " * 31)]
    records += [pair("twenty", f"r{n}") for n in [*range(20), 0]] + [pair("more", f"r{n}") for n in range(21)]
    kept, dropped = filtered(write_lines(tmp_path / "a.jsonl", records), configured())
    assert +dropped == {"duplicate": 2, "empty": 1, "too_long": 2, "retweet": 1, "too_many_responses": 21}
    assert Counter(kept["message"]) == {"hi there": 1, " ".join("a" * 30): 1, "twenty": 20}


def test_no_message_is_in_two_splits_and_the_order_of_lines_does_not_matter(tmp_path):
    records = [pair(f"message {n % 700}", f"response {n}") for n in range(2100)]
    config, frames = configured(), []
    for seed in (0, 1):
        random.Random(seed).shuffle(records)
        kept, _ = filtered(write_lines(tmp_path / "a.jsonl", records), config)
        frames.append(preparation.assign_splits(kept, config.data, len(kept)).reset_index(drop=True))
    assert frames[0].equals(frames[1])
    assert frames[0].groupby("message")["split"].nunique().max() == 1
    assert all(60 < Counter(frames[0]["split"])[name] < 160 for name in ("validation", "test"))


def test_vocabularies_come_from_the_training_split(tmp_path):
    records = [pair(f"asked{n}", f"said{n}") for n in range(400)]
    scheme, splits = prepared(write_lines(tmp_path / "a.jsonl", records), configured(data={"min_count": 1}))
    assert len(scheme.lexicon.response_words) == len(scheme.lexicon.message_words) == len(splits["train"]) + 2 < 400


def test_no_model_can_say_an_address(tmp_path):
    records = [record | {"response": "mail jo@example.org or @jo_b, 555-010-9999"} for record in chats(300)]
    scheme, _ = prepared(write_lines(tmp_path / "a.jsonl", records), configured())
    assert set(scheme.lexicon.response_words[1:-1]) == {"mail", "or", ","}


def test_too_few_pairs_are_refused_with_what_was_dropped():
    with pytest.raises(UserError, match=r"3 train, 0 validation, 0 test \(dropped: 7 too_long\)"):
        preparation.require_pairs(Counter(train=3), Counter(too_long=7))
