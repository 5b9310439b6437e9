"""Raw pairs as Arrow tables, and the join that makes them from the posts of reply trees.

Texts and the columns of variables travel as `_name`, out of the way of `split`, `problem` (why a line is
unreadable, with its place) and `dropped` (the rule that drops the row).
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from gtmn.config import Config
from gtmn.data.corpus import BUILT_IN, Source, read_source
from gtmn.errors import UserError

BATCH = 20_000
MAX_CHARACTERS_A_WORD = 200  # generous, for links; longer texts are dropped before any pattern sees them


def holds_posts(source: Source, config: Config) -> bool:
    """Also refuses, in a moment, a file that cannot be read at all."""
    if source.file == BUILT_IN and not any(variable.column for variable in config.variables):
        return False  # without parsing it once more
    first = next((record for record in read_source(source, config) if not record.problem), None)
    return bool(first and "parent" in first.values)


def read_batches(source: Source, config: Config, size: int = BATCH) -> Iterator[pa.Table]:
    """Pairs, or posts with `_id` and `_parent` in place of `_message`."""
    names = ["id", "parent", "response"] if holds_posts(source, config) else ["message", "response"]
    labelled = [variable for variable in config.variables if variable.column]
    longest = config.data.max_words * MAX_CHARACTERS_A_WORD + 1
    records = read_source(source, config)
    while True:
        columns: dict[str, list[str]] = {f"_{name}": [] for name in (*names, *(own.name for own in labelled))}
        texts, problems = [(name, columns[f"_{name}"].append) for name in names], []
        for line, fields, problem, _ in itertools.islice(records, size):
            problems.append(problem and f"{source.file}, line {line}: {problem}")
            for name, append in texts:
                append(fields.get(name, "")[:longest])
            for variable in labelled:
                cell = fields.get(variable.name, "").strip()[:longest].lower()
                if variable.kind == "numeric":
                    cell = _number(cell, f"{source.file}, line {line}: {variable.column}")
                columns[f"_{variable.name}"].append(cell)
        if not problems:
            return
        columns |= {"problem": problems, "dropped": [own and "unreadable" for own in problems]}
        yield pa.table(
            {name: _strings(cells) for name, cells in columns.items()} | {"split": [source.split] * len(problems)}
        )


def _strings(texts: list[str]) -> pa.Array:
    try:
        return pa.array(texts, pa.string())
    except UnicodeEncodeError:  # JSON can spell half a surrogate pair, as in a tweet cut mid-emoji
        return pa.array([text.encode(errors="ignore") for text in texts], pa.string())


def _number(cell: str, where: str) -> str:
    try:
        if cell and not math.isfinite(float(cell)):
            return ""
    except ValueError:
        raise UserError(f"{where} is {cell!r:.40}, not a number such as 1234.5") from None
    return cell


def in_both_roles(posts: pa.Table, buckets: int) -> pa.Table:
    """Each post under its own id and, if it is a reply, again under its parent's: a bucket then joins alone."""
    frame = posts.to_pandas()
    parents = frame[frame["_id"] != ""].assign(is_reply=False, key=lambda own: own["_id"])
    replies = frame[(frame["_parent"] != "") | (frame["dropped"] != "")]
    both = pd.concat([parents, replies.assign(is_reply=True, key=lambda own: own["_parent"])], ignore_index=True)
    both["bucket"] = pd.util.hash_pandas_object(both.pop("key"), index=False) % buckets
    return pa.Table.from_pandas(both, preserve_index=False).replace_schema_metadata()


def join_replies(posts: pd.DataFrame) -> pa.Table:
    """A raw pair for each reply. Of posts with one id, the fullest counts, whatever their order."""
    labels = sorted(name for name in posts if name[0] == "_" and name not in ("_id", "_parent", "_response"))
    deleted = posts["_response"].isin(["[deleted]", "[removed]"])
    posts = posts.assign(loss=np.where(deleted, 0, -posts["_response"].str.len()), trains=posts["split"] == "train")
    posts = posts.sort_values(["_id", "loss", "_response", "trains", "split", *labels])
    parents, replies = posts[~posts["is_reply"]].drop_duplicates("_id"), posts[posts["is_reply"]]
    messages = parents[["_id", "_response"]].rename(columns={"_id": "_parent", "_response": "_message"})
    pairs = replies.merge(messages, how="left", on="_parent")
    rules = {
        "unreadable": pairs["dropped"] != "",
        "repeated_id": pairs.duplicated(["_id", "_parent"]),
        "self_reply": pairs["_id"] == pairs["_parent"],
        "orphan": pairs["_message"].isna(),
    }
    pairs = pairs.assign(dropped=np.select(list(rules.values()), list(rules), "")).fillna({"_message": ""})
    names = ["_message", "_response", *labels, "problem", "dropped", "split"]
    return pa.table({name: pa.array(pairs[name]).cast(pa.string()) for name in names})
