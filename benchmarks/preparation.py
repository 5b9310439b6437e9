"""Preparation at scale, beside a straightforward pandas script that does the same work.

python -m benchmarks.preparation make PAIRS.jsonl.gz 10000000 big.jsonl.zst
python -m benchmarks.watch gtmn prepare --data big.jsonl.zst
python -m benchmarks.watch python -m benchmarks.preparation with-pandas big.jsonl.zst out
"""

import itertools
import json
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import typer

from gtmn.data.files import File, zstd
from gtmn.english import STOP_WORDS
from gtmn.tagger.acts import SHIPPED_TAGGER, tag_responses
from gtmn.tagger.classifier import Tagger
from gtmn.tagger.training import as_pairs
from gtmn.text import TERMINALS, tokenize

app = typer.Typer()
SIDES = ("message", "response")


@app.command()
def make(pairs: Path, count: int, out: Path) -> None:
    """Distinct pairs from real ones: in each text, two words give way to two drawn from the corpus."""
    records = map(json.loads, File(str(pairs)).lines())
    texts = [json.dumps(" ".join(own[side].split()))[1:-1].split() for own in records for side in SIDES]
    words = np.array([word for text in texts for word in text if len(word) > 3], object)
    rng = np.random.default_rng(0)
    with zstd.open(out, "wt", level=1) as file:
        for start in range(0, count, len(texts) // 2):
            drawn = words[rng.integers(len(words), size=(2, len(texts)))].tolist()
            places = (rng.random(len(texts)) * list(map(len, texts))).astype(int).tolist()
            varied = [
                " ".join([*text[:place], first, second, *text[place + 2 :]])
                for text, place, first, second in zip(texts[: 2 * (count - start)], places, *drawn, strict=False)
            ]
            sides = zip(varied[::2], varied[1::2], strict=True)
            file.write("".join(f'{{"message": "{asked}", "response": "{said}"}}\n' for asked, said in sides))


@app.command()
def with_pandas(pairs: Path, out: Path) -> None:
    """It borrows gtmn's tokeniser and its batched tagger, so neither counts towards the ratio."""
    frame = pd.DataFrame(map(json.loads, File(str(pairs)).lines()))
    for side in SIDES:
        frame[f"{side}_tokens"] = frame[side].map(tokenize)
        frame[side] = frame[f"{side}_tokens"].str.join(" ")
        frame = frame[frame[f"{side}_tokens"].map(len).between(1, 30)]
    frame = frame.drop_duplicates(["message", "response"])
    frame = frame[frame.groupby("message")["response"].transform("size") <= 20]
    draw = frame["message"].map(lambda message: zlib.crc32(message.encode()) / 2**32) * len(frame)
    frame["split"] = np.select([draw < 10_000, draw < 20_000], ["validation", "test"], "train")

    train = frame[frame["split"] == "train"]
    asked, said = (Counter(itertools.chain(*train[f"{side}_tokens"])) for side in SIDES)
    common = STOP_WORDS.union(word for word, _ in (asked + said).most_common(1000))
    counts = dict(Counter(itertools.chain(*train["response_tokens"].map(set))).most_common(10_000))
    most, least = max(counts.values()), min(counts.values())
    rarity = {word: np.log(most / count) / np.log(most / least) for word, count in counts.items()}

    def utterances(tokens: list[str]) -> int:
        sentences = itertools.groupby(tokens, TERMINALS.__contains__)
        return sum(sum(token[0].isalnum() for token in sentence) >= 3 for _, sentence in sentences)

    def copy_ratio(row: pd.Series) -> float:
        shared = set(row["message_tokens"]) & set(row["response_tokens"]) - common
        return sum(word[0].isalnum() for word in shared) / len(row["response_tokens"])

    responses, tagger = frame["response_tokens"], Tagger.load(SHIPPED_TAGGER)
    batches = (as_pairs(responses[start : start + 20_000].tolist()) for start in range(0, len(frame), 20_000))
    frame["length"] = responses.map(len).clip(upper=25)
    frame["act"] = [tagger.labels[label] for batch in batches for label in tag_responses(tagger, batch)[0]]
    frame["multiple_utterances"] = responses.map(utterances) > 1
    frame["copy_ratio"] = frame.apply(copy_ratio, axis=1)
    frame["specificity"] = responses.map(
        lambda own: max((rarity.get(w, 1) for w in own if w[0].isalnum()), default=0)
    )
    frame.drop(columns=["message_tokens", "response_tokens"]).to_parquet(out, partition_cols=["split"])
    print(frame["split"].value_counts().to_dict())


if __name__ == "__main__":
    app()
