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
from gtmn.errors import UserError
from gtmn.lexicon import WordCounts
from gtmn.text import TERMINALS, clean, split
from gtmn.variables.base import Real, Value
from gtmn.variables.scheme import Scheme

RULES = (
    *("unreadable", "repeated_id", "self_reply", "orphan"),  # applied while reading
    *("empty", "missing_value", "too_long", "retweet", "duplicate", "too_many_responses"),
)


def tokenize_batch(batch: pa.Table, data: DataConfig, buckets: int) -> pa.Table:
    """Add the tokens, the message's hash and bucket, and the rule that drops the pair, if one does."""
    limit = data.max_words * MAX_CHARACTERS_A_WORD
    salt = data.seed.to_bytes(8, "little")
    extras = [name for name in batch.column_names if name[0] == "_" and name not in ("_message", "_response")]
    rows = []
    for rule, message, response, *values in zip(
        *(batch[name].to_pylist() for name in ("dropped", "_message", "_response", *extras)), strict=True
    ):
        asked, said = split(clean(message)), split(clean(response))
        too_long = max(len(asked), len(said)) > data.max_words or max(len(message), len(response)) > limit
        broken = (not (asked and said), not all(values), too_long, response.startswith("RT @"))
        if rule or True in broken:
            rows.append((rule or RULES[RULES.index("empty") + broken.index(True)], "", "", "", 0))
            continue
        message, spelled = " ".join(asked).lower(), " ".join(said)
        digest = hashlib.blake2b(message.encode(), digest_size=8, salt=salt).digest()
        rows.append(("", message, spelled.lower(), spelled, int.from_bytes(digest, "little") >> 1))
    dropped, messages, responses, spellings, hashes = map(list, zip(*rows, strict=True))
    table = {name: batch[name] for name in ("problem", "split", *extras)}
    table |= {"dropped": dropped, "message": messages, "response": responses, "spelled": spellings, "hash": hashes}
    # Dropped pairs are only counted, so any bucket will do for them; spread them evenly.
    places = np.where(
        np.array(hashes) > 0, (np.array(hashes) >> 40) * buckets >> 23, np.arange(len(rows)) % buckets
    )
    return pa.table(table | {"bucket": places})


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
    def tokens(column: str) -> tuple[pa.Array, pa.Array]:
        lists = pc.split_pattern(pa.chunked_array(pa.array(pairs[column], pa.large_string())).combine_chunks(), " ")
        return lists.flatten(), lists.value_parent_indices()

    def counted(words: pa.Array) -> Counter[str]:
        counts = pc.value_counts(words)
        return Counter(dict(zip(counts.field(0).to_pylist(), counts.field(1).to_pylist(), strict=True)))

    if pairs.empty:
        return WordCounts()
    said, owner = tokens("response")
    once_a_response = pa.table({"word": said, "owner": owner}).group_by(["word", "owner"]).aggregate([])
    after_stop = np.roll(pc.is_in(said, pa.array(sorted(TERMINALS))).to_numpy(zero_copy_only=False), 1)
    mid_sentence = ~after_stop & (np.diff(owner.to_numpy(), prepend=-1) == 0)
    return WordCounts(
        in_messages=counted(tokens("message")[0]),
        in_responses=counted(said),
        responses_with=counted(once_a_response["word"]),
        spellings=counted(tokens("spelled")[0].filter(mid_sentence)),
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
