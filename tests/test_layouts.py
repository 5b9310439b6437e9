"""Conversations and reply trees, in the layouts that their sources export."""

import json
import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gtmn.config import Config
from gtmn.data import corpus, raw
from gtmn.data.preview import preview_pairs
from gtmn.errors import UserError
from tests.chats import write_lines

EXPECTED = [("first", "second"), ("second", "third")]
A, B, C = (2**62 + step for step in (1, 2, 3))  # one and the same as floats


def configured(*paths, **settings):
    return Config.checked({"data": {"paths": list(map(str, paths))}} | settings)


def previewed(*paths):
    return sorted(tuple(pair.values()) for pair in preview_pairs(configured(*paths), 0, print))


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def replied_to(tweet):
    return [{"type": "quoted", "id": "9"}, {"type": "replied_to", "id": str(tweet)}]


RECORDS = {
    "messages": [
        {
            "messages": [
                turn("system", "Be brief."),
                turn("user", [{"type": "image_url"}, {"type": "text", "text": "first"}]),
                turn("assistant", None, tool_calls=[{"id": 1}]),
                turn("tool", "42"),
                turn("assistant", "second"),
                turn("user", "third"),
            ]
        },
        {"messages": [turn("user", "unanswered")]},
    ],
    "sharegpt": [
        {
            "id": "x",
            "conversations": [
                {"from": who, "value": text}
                for who, text in [("system", "s"), ("human", "first"), ("gpt", "second"), ("human", "third")]
            ],
        }
    ],
    "lists": [{"dialog": ["first", "second", "third"]}],
    "pushshift": [
        {"id": "b", "parent_id": "t1_a", "body": "third", "created_utc": "1310007350"},
        {"id": "a", "parent_id": "t3_a", "body": "second", "created_utc": 1310007350},
        {"id": "a", "title": "first", "selftext": "[removed]", "created_utc": 1310007350.0},
        {"id": "c", "parent_id": "t1_b", "body": "[deleted]"},
    ],
    "twitter_v1": [
        {"delete": {"status": {"id": 5}}},
        {"id": A, "in_reply_to_status_id": None, "text": "fi…", "extended_tweet": {"full_text": "first"}},
        {"id": B, "in_reply_to_status_id": A, "full_text": "@ann second\ud83d"},
        {"id": 1.0, "id_str": str(C), "in_reply_to_status_id_str": str(B), "text": "@bob @ann third"},
        {"id": 4, "in_reply_to_status_id": A, "text": "RT @bob: second", "retweeted_status": {"id": B}},
    ],
    "twitter_v2": [
        {
            "data": [{"id": str(B), "text": "second", "referenced_tweets": replied_to(A)}],
            "includes": {"tweets": [{"id": str(A), "text": "first"}, {"id": "9", "text": "quoted"}]},
        },
        {"data": {"id": str(C), "text": "third", "referenced_tweets": replied_to(B)}},
        {"meta": {"result_count": 0}},
    ],
    "convokit": [
        {"id": "u1", "reply-to": None, "text": "first", "meta": {}},
        {"id": "u2", "reply-to": "u1", "text": "second", "meta": {}},
        {"id": "u3", "reply_to": "u2", "text": "third", "meta": {}},
    ],
}


@pytest.mark.parametrize("name", RECORDS)
def test_each_layout_as_lines_and_as_an_array(tmp_path, name):
    (tmp_path / "b.json").write_text(json.dumps(RECORDS[name], indent=1))
    assert previewed(write_lines(tmp_path / "a.jsonl", RECORDS[name])) == previewed(tmp_path / "b.json") == EXPECTED


def test_daily_dialog(tmp_path):
    (tmp_path / "dialogues.txt").write_text(
        "first __eou__ second __eou__ third __eou__\n\nI ’ m __eou__ No __eou__\n"
    )
    (tmp_path / "dialogues_act.txt").write_text("1 2 1\n1 1\n")
    assert previewed(tmp_path) == sorted([*EXPECTED, ("i'm", "no")])


def test_what_one_speaker_says_in_a_row_is_one_turn(tmp_path):
    chat = {"messages": [turn("user", "hi"), turn("user", "anyone there?"), turn("assistant", "yes")]}
    assert previewed(write_lines(tmp_path / "a.jsonl", [chat])) == [("hi. anyone there?", "yes")]


def test_a_convokit_folder(tmp_path):
    write_lines(tmp_path / "utterances.jsonl", RECORDS["convokit"])
    (tmp_path / "speakers.json").write_text('{"ann": {"meta": {}}}')
    assert previewed(tmp_path) == EXPECTED


def test_long_ids_in_a_column_with_blanks(tmp_path):
    columns = {"tweet_id": [A, B, C], "text": ["first", "second", "third"], "in_response_to_tweet_id": [None, A, B]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    rows = [columns, *zip(*columns.values(), strict=True)]
    (tmp_path / "a.csv").write_text("".join(",".join(str(cell or "") for cell in row) + "\n" for row in rows))
    assert previewed(tmp_path / "a.parquet") == previewed(tmp_path / "a.csv") == EXPECTED


def test_ids_that_went_through_floats_are_read_if_whole_and_refused_if_rounded(tmp_path):
    (tmp_path / "a.csv").write_text("tweet_id,text,in_response_to_tweet_id\n1,first,\n2,second,1.0\n3,third,2.0\n")
    assert previewed(tmp_path / "a.csv") == EXPECTED
    (tmp_path / "a.csv").write_text("tweet_id,text,in_response_to_tweet_id\n4.61169E+18,second,4.61169E+18\n")
    with pytest.raises(UserError, match="was rounded as a number"):
        previewed(tmp_path / "a.csv")


def test_a_variable_takes_the_column_of_the_response(tmp_path):
    chat = {"topic": "Pets", "messages": [turn("user", "a", mood="sad"), turn("assistant", "b", mood="glad")]}
    variables = [{"name": name, "column": name} for name in ("topic", "mood")]
    config = configured(write_lines(tmp_path / "a.jsonl", [chat]), variables=variables)
    (batch,) = raw.read_batches(corpus.sources(config)[0], config)
    assert batch.select(["_topic", "_mood"]).to_pylist() == [{"_topic": "pets", "_mood": "glad"}]


@given(st.lists(st.none() | st.integers(0, 14), min_size=1, max_size=12), st.integers(1, 4), st.integers(0, 99))
def test_the_join_equals_a_dictionary_lookup_in_any_order_files_and_buckets(
    tmp_path_factory, parents, buckets, seed
):
    posts = [{"id": own, "reply_to": parent, "text": f"post {own}"} for own, parent in enumerate(parents)]
    repeated = [post | {"text": "[deleted]"} for post in posts[::3]]
    shuffled = random.Random(seed).sample(posts + repeated, len(posts + repeated))
    paths = [write_lines(tmp_path_factory.getbasetemp() / f"{half}.jsonl", shuffled[half::2]) for half in (0, 1)]
    config = configured(*paths)
    tables = [
        raw.in_both_roles(t, buckets) for own in corpus.sources(config) for t in raw.read_batches(own, config)
    ]
    groups = pa.concat_tables(tables).to_pandas().groupby("bucket")
    rows = [row for _, bucket in groups for row in raw.join_replies(bucket).to_pylist()]

    expected = Counter(repeated_id=sum(post["reply_to"] is not None for post in repeated))
    for own, parent in enumerate(parents):
        if parent is not None:
            pair = (f"post {parent}", f"post {own}")
            expected["self_reply" if parent == own else "orphan" if parent >= len(parents) else pair] += 1
    assert Counter(row["dropped"] or (row["_message"], row["_response"]) for row in rows) == +expected
