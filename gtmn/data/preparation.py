"""Section 6.1 as functions of one batch or one bucket, for `workflows.prepare` to schedule.

Pairs are bucketed by the top bits of their message's hash and sorted by it within a bucket. Every rule then
needs one bucket only, and the buckets in order are the same sequence however many there are.
"""

import hashlib
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gtmn.config import DataConfig
from gtmn.data.raw import BATCH, MAX_CHARACTERS_A_WORD
from gtmn.data.split import SPLITS, Texts
from gtmn.data.tokens import Tokens, lowered, split_column
from gtmn.errors import UserError
from gtmn.lexicon import WordCounts
from gtmn.text import TERMINALS
from gtmn.variables.base import Real, Value
from gtmn.variables.scheme import Scheme

RULES = (
    *("unreadable", "repeated_id", "self_reply", "orphan"),  # applied while reading
    *("empty", "missing_value", "too_long", "retweet", "duplicate", "too_many_responses"),
)


def tokenize_batch(batch: pa.Table, data: DataConfig, buckets: int) -> pa.Table:
    """Add the tokens, the message's hash and bucket, and the rule that drops the pair, if one does."""
    texts = [batch["_message"], batch["_response"]]
    extras = [name for name in batch.column_names if name[0] == "_" and name not in ("_message", "_response")]
    (asked, spelled), lengths = zip(*map(split_column, texts), strict=True)
    characters = np.max([pc.utf8_length(side) for side in texts], axis=0)
    rules = {
        "empty": np.min(lengths, axis=0) == 0,
        "missing_value": np.any([pc.equal(batch[name], "") for name in extras], axis=0),
        "too_long": (np.max(lengths, axis=0) > data.max_words)
        | (characters > data.max_words * MAX_CHARACTERS_A_WORD),
        "retweet": pc.starts_with(texts[1], "RT @").to_numpy(),
    }
    broken = pa.array([*rules, ""], batch["dropped"].type).take(
        np.select(list(rules.values()), range(len(rules)), len(rules))
    )
    dropped = pc.if_else(pc.equal(batch["dropped"], ""), broken, batch["dropped"])
    kept = pc.equal(dropped, "").to_numpy()
    messages, spelled = lowered(pc.if_else(kept, asked, "")), pc.if_else(kept, spelled, "")

    salt = data.seed.to_bytes(8, "little")
    encoded = messages.cast(pa.binary()).to_pylist()
    digests = b"".join([hashlib.blake2b(message, digest_size=8, salt=salt).digest() for message in encoded])
    hashes = (np.frombuffer(digests, "<u8") >> 1).astype(np.int64)
    # Dropped pairs are only counted, so any bucket will do for them; spread them evenly.
    places = np.where(kept, (hashes >> 40) * buckets >> 23, np.arange(len(batch)) % buckets)
    table = {name: batch[name] for name in ("problem", "split", *extras)}
    table |= {"dropped": dropped, "message": messages, "response": lowered(spelled), "spelled": spelled}
    return pa.table(table | {"hash": hashes, "bucket": places})


def filter_bucket(bucket: pd.DataFrame, data: DataConfig) -> tuple[pd.DataFrame, Counter[str]]:
    """Drop duplicates and messages with too many responses. Of a pair in two splits, the held-out one stays."""
    dropped = Counter(bucket["dropped"].value_counts().drop("", errors="ignore").to_dict())
    pairs = bucket[bucket["dropped"] == ""].assign(trains=lambda frame: frame["split"] == "train")
    extras = sorted(name for name in pairs if name[0] == "_")
    pairs = pairs.sort_values(["hash", "message", "response", "trains", "split", "spelled", *extras])
    distinct = pairs.drop_duplicates(["message", "response"])
    kept = distinct[distinct.groupby("message")["hash"].transform("size") <= data.max_responses]
    dropped.update(duplicate=len(pairs) - len(distinct), too_many_responses=len(distinct) - len(kept))
    return kept[["hash", "split", "message", "response", "spelled", *extras]], dropped


def assign_splits(pairs: pd.DataFrame, data: DataConfig, total: int) -> pd.DataFrame:
    """Move pairs from `train` to each held-out split that has no files of its own, by their message's hash."""
    share = min(data.held_out, max(0.05 * total, min(0.15 * total, 50))) / total
    draw = (pairs["hash"] & 0xFFFFFFFF) / 2**32
    splits = pairs["split"]
    for name, own, chosen in (
        ("validation", data.validation, draw < share),
        ("test", data.test, draw >= 1 - share),
    ):
        if not own:
            splits = splits.mask(chosen & (splits == "train"), name)
    return pairs.assign(split=splits)


def count_words(pairs: pd.DataFrame) -> WordCounts:
    if pairs.empty:
        return WordCounts()
    asked, said, spelled = (Tokens.of(pa.array(pairs[name])) for name in ("message", "response", "spelled"))
    is_stop = pc.is_in(said.distinct, pa.array(sorted(TERMINALS))).to_numpy(zero_copy_only=False)
    starts_sentence = np.roll(is_stop[said.rows], 1)
    starts_sentence[said.offsets[:-1]] = True
    return WordCounts(
        in_messages=asked.counted(asked.rows),
        in_responses=said.counted(said.rows),
        responses_with=said.counted(said.once_a_text()),
        spellings=spelled.counted(spelled.rows[~starts_sentence]),
    )


def annotate(pairs: pd.DataFrame, scheme: Scheme) -> pd.DataFrame:
    """`message`, `response` and one column a variable (section 6.2)."""
    annotated = pairs[["message", "response"]].reset_index(drop=True)
    texts = Texts.of(pa.Table.from_pandas(annotated), scheme.lexicon)
    batches = [texts.pairs(rows) for rows in np.array_split(np.arange(len(pairs)), len(pairs) // BATCH + 1)]
    for config, variable in zip(scheme.configs, scheme.variables, strict=True):
        if config.column:
            values = pairs[f"_{config.name}"].astype(float if config.kind == "numeric" else str).to_numpy()
        else:
            values = [value for batch in batches for value in variable.measure_all(batch)]
        annotated[config.name] = pd.Series(values, dtype=float if isinstance(variable, Real) else None)
    return annotated


def count_values(annotated: pd.DataFrame, scheme: Scheme) -> dict[str, Counter[Value]]:
    return {name: Counter(annotated[name].value_counts().to_dict()) for name in scheme.names}


def require_pairs(sizes: Counter[str], dropped: Counter[str]) -> None:
    if not all(sizes[name] for name in SPLITS) or sizes["train"] < 10:
        found = ", ".join(f"{sizes[name]} {name}" for name in SPLITS)
        causes = ", ".join(f"{count} {rule}" for rule, count in dropped.items() if count) or "none"
        raise UserError(f"too few pairs, or too few different messages: {found} (dropped: {causes})")
