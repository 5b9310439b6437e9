"""`python -m benchmarks.pair_counts DATA`: the pairs in the sample corpora, counted by gtmn and without it.

Both count a pair before it is cleaned, so the two must agree exactly.
"""

import csv
import gzip
import itertools
import json
import sys
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from gtmn.config import Config
from gtmn.data import corpus, raw


def records(path: Path) -> list[dict]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def replies(links: Iterable[tuple[object, object]]) -> int:
    parents = dict(links)
    return sum(parent in parents and parent != own for own, parent in parents.items())


def tweets(path: Path) -> int:
    return replies((tweet["id"], tweet["in_reply_to_status_id"]) for tweet in records(path))


def turns(path: Path) -> int:
    roles = ([turn["role"] for turn in chat["messages"]] for chat in records(path))
    return sum(a != b for own in roles for a, b in itertools.pairwise(own))


def support(path: Path) -> int:
    with path.open(encoding="utf-8", newline="") as file:
        return replies((row["tweet_id"], row["in_response_to_tweet_id"]) for row in csv.DictReader(file))


WITHOUT_GTMN = {
    "reddit.jsonl.gz": lambda path: len(records(path)),
    "twitter.jsonl.gz": tweets,
    "self_dialogue.jsonl.gz": turns,
    "formats/reddit_comments.jsonl.gz": lambda path: replies(
        (f"t1_{c['id']}", c["parent_id"]) for c in records(path)
    ),
    "formats/convokit_utterances.jsonl.gz": lambda path: replies((u["id"], u["reply-to"]) for u in records(path)),
    "formats/twitter_support.csv": support,
    "formats/dailydialog_validation.txt": lambda path: sum(
        line.count(b"__eou__") - 1 for line in path.read_bytes().splitlines()
    ),
}


def by_gtmn(path: Path) -> int:
    config = Config.checked({"data": {"paths": [str(path)]}})
    table = pa.concat_tables(raw.read_batches(corpus.sources(config)[0], config))
    if "_parent" in table.column_names:
        table = raw.join_replies(raw.in_both_roles(table, 1).to_pandas())
    return table["dropped"].to_pylist().count("")


if __name__ == "__main__":
    for name, count in WITHOUT_GTMN.items():
        sample = Path(sys.argv[1], name)
        print(f"{name:40}{by_gtmn(sample):10,}{count(sample):10,}")
