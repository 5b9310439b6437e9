"""`gtmn.text` for whole columns. Python sees only the texts that need cleaning, and each distinct run once."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gtmn.text import MAY_NEED_CLEANING, clean, spaced


@dataclass(frozen=True)
class Tokens:
    """A column of texts, cut at its spaces."""

    distinct: pa.Array
    rows: np.ndarray  # of `distinct`, text after text
    offsets: np.ndarray  # [B + 1] where each text starts

    @classmethod
    def of(cls, texts: pa.Array | pa.ChunkedArray) -> "Tokens":
        lists = pc.ascii_split_whitespace(pa.chunked_array(texts).cast(pa.large_string()).combine_chunks())
        encoded = lists.flatten().dictionary_encode()
        return cls(encoded.dictionary, encoded.indices.to_numpy(), lists.offsets.to_numpy())

    def counted(self, rows: np.ndarray) -> Counter[str]:
        counts = np.bincount(rows, minlength=len(self.distinct))
        return Counter(
            dict(zip(self.distinct.filter(counts > 0).to_pylist(), counts[counts > 0].tolist(), strict=True))
        )

    def once_a_text(self) -> np.ndarray:
        """`rows` without a text's repeats."""
        owners = np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))
        keys = np.sort(owners << 32 | self.rows)
        return keys[np.diff(keys, prepend=-1) > 0] & 0xFFFFFFFF


def split_column(texts: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """`split(clean(text))` with spaces between the tokens, and their number."""
    whole = texts.combine_chunks()
    cleaned = _rewritten(whole, pc.match_substring_regex(whole, MAY_NEED_CLEANING), clean)
    runs = Tokens.of(pc.ascii_trim_whitespace(cleaned))
    distinct = runs.distinct.cast(pa.string())
    distinct = _rewritten(distinct, pc.invert(pc.ascii_is_alnum(distinct)), spaced)
    sizes = pc.count_substring(distinct, " ").to_numpy() + (pc.binary_length(distinct).to_numpy() > 0)
    joined = pc.binary_join(pa.ListArray.from_arrays(runs.offsets, distinct.take(runs.rows)), " ")
    return joined, np.add.reduceat(sizes[runs.rows], runs.offsets[:-1])


def lowered(texts: pa.Array) -> pa.Array:
    """Beyond ASCII, Arrow's lower case is not always Python's, which messages get when a model answers."""
    return _rewritten(pc.ascii_lower(texts), pc.invert(pc.string_is_ascii(texts)), str.lower)


def _rewritten(texts: pa.Array, chosen: pa.Array, rewrite: Callable[[str], str]) -> pa.Array:
    return pc.replace_with_mask(texts, chosen, pa.array(map(rewrite, texts.filter(chosen).to_pylist()), texts.type))
