"""A made-up corpus with every kind of response that the variables tell apart, and its preparation without Ray."""

import json
import random

import pyarrow as pa

from gtmn.config import Config
from gtmn.data import preparation
from gtmn.data.corpus import Source
from gtmn.data.files import File
from gtmn.data.raw import read_batches
from gtmn.data.split import SPLITS, Split
from gtmn.lexicon import Lexicon
from gtmn.variables.scheme import Scheme

THINGS = "pizza tennis jazz coffee chess sushi hiking poetry skiing tacos opera soccer baking camping".split()
MESSAGES = [
    "Do you like {thing} in {place}?",
    "I just came back from {place}.",
    "We had {thing} near {place} last week.",
    "Have you been to {place}?",
    "My sister loves {thing} and {place}!",
]
RESPONSES = {
    "glad": [
        "Wow!",
        "That's great!",
        "I love {place}.",
        "I really love {other}.",
        "I think that is great.",
        "I went to {place} last year. It was so much fun.",
        "Do you love it there?",
        "What do you love about {other}?",
    ],
    "sad": [
        "Oh no.",
        "I hate it.",
        "I really hate {place} now.",
        "I think {other} is awful and I hate it.",
        "I was sick all week. I hate that so much.",
        "Is {place} as awful as they say?",
        "Why is it so awful?",
    ],
}
SETTINGS = {
    "data": {"frequent_words": 60, "min_count": 4},
    "network": {"size": 32, "encoder_size": 16, "memory_size": 8, "dropout": 0.0},
    "predictor": {"size": 16, "epochs": 2},
    "training": {"epochs": 4, "batch_size": 32, "min_steps": 1, "learning_rate": 0.02, "precision": "fp32"},
    "sweep": {"lambdas": [0.03, 0.0], "messages": 50},
    "test_messages": 50,
}


def chats(count, seed=0):
    rng = random.Random(seed)
    records = []
    for _ in range(count):
        place = "".join(rng.choice("bdkmprtvz") + rng.choice("aiou") for _ in range(3)).capitalize()
        words = {"place": place, "thing": rng.choice(THINGS), "other": rng.choices(THINGS, range(1, 15))[0]}
        mood = rng.choice(list(RESPONSES))
        message, response = (rng.choice(forms).format(**words) for forms in (MESSAGES, RESPONSES[mood]))
        records.append({"message": message, "response": response, "Mood": mood, "votes": len(response)})
    return records


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def filtered(path, config):
    tables = read_batches(Source(File(str(path))), config)
    tokenized = pa.concat_tables(preparation.tokenize_batch(table, config.data, 1) for table in tables)
    return preparation.filter_bucket(tokenized.to_pandas(), config.data)


def annotated_splits(path, config: Config, base=None):
    data = config.data
    pairs, _ = filtered(path, config)
    pairs = preparation.assign_splits(pairs, data, len(pairs))
    counts = preparation.count_words(pairs[pairs["split"] == "train"])
    lexicon = Lexicon.build(
        counts, data.vocabulary, data.min_count, data.frequent_words, data.specificity, base and base.lexicon
    )
    scheme = Scheme(config.variables, lexicon, data.max_words)
    annotated = {name: preparation.annotate(pairs[pairs["split"] == name], scheme) for name in SPLITS}
    scheme.fit(preparation.count_values(annotated["train"], scheme), base)
    return scheme, annotated


def prepared(path, config, base=None):
    """The scheme and the splits."""
    scheme, annotated = annotated_splits(path, config, base)
    return scheme, {name: Split.of(frame, scheme) for name, frame in annotated.items()}


def stored(path, config, folder):
    """A folder of prepared data."""
    scheme, annotated = annotated_splits(path, config)
    scheme.save(folder)
    for name, frame in annotated.items():
        (folder / name).mkdir()
        frame.to_parquet(folder / name / "0.parquet")
    return folder
