"""One split of a prepared corpus, in memory as flat arrays, and the order in which it is trained on."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gtmn.data.tokens import Tokens
from gtmn.lexicon import Lexicon
from gtmn.pairs import Pairs, Words
from gtmn.variables.order import Order
from gtmn.variables.scheme import Scheme

if TYPE_CHECKING:
    import pandas as pd

SPLITS = ("train", "validation", "test")
_POOL_BATCHES = 50


@dataclass(frozen=True)
class Texts:
    words: Words
    flat: np.ndarray  # every message's rows of `words`, then every response's
    starts: np.ndarray  # [2, B]
    lengths: np.ndarray  # [2, B]

    @classmethod
    def of(cls, table: pa.Table, lexicon: Lexicon) -> "Texts":
        """From columns of space-separated tokens, a slice at a time: split strings are several times larger."""
        rows = dict(lexicon.response_ids)
        flat, lengths = [], []
        for column in ("message", "response"):
            for start in range(0, len(table), 200_000):
                tokens = Tokens.of(table[column].slice(start, 200_000))
                own = np.array([rows.setdefault(word, len(rows)) for word in tokens.distinct.to_pylist()], np.int32)
                flat.append(own[tokens.rows])
                lengths.append(np.diff(tokens.offsets))
        length = np.concatenate(lengths, dtype=np.int64)
        starts = (length.cumsum() - length).reshape(2, -1)
        return cls(Words.of(list(rows), lexicon), np.concatenate(flat), starts, length.reshape(2, -1))

    def pairs(self, rows: np.ndarray) -> Pairs:
        def padded(side: int) -> np.ndarray:
            lengths = self.lengths[side, rows, None]
            places = np.arange(lengths.max())
            words = self.flat.take(self.starts[side, rows, None] + places, mode="clip")
            return np.where(places < lengths, words, 0).astype(np.int64)

        return Pairs(self.words, padded(0), padded(1))


@dataclass(frozen=True)
class Batch:
    order: Order  # with the true meta-words
    responses: np.ndarray  # [B, T]

    def __len__(self) -> int:
        return len(self.responses)

    def __getitem__(self, rows: np.ndarray) -> "Batch":
        return Batch(self.order[rows], self.responses[rows])


def read_split(prepared: Path, name: str) -> pa.Table:
    return pa.concat_tables(map(pq.read_table, sorted((prepared / name).glob("*.parquet"))))


class Split:
    def __init__(self, table: pa.Table, scheme: Scheme) -> None:
        self.scheme = scheme
        self.texts = Texts.of(table, scheme.lexicon)
        self.goals = np.zeros((len(table), len(scheme.variables)), np.float32)
        for index, variable in enumerate(scheme.variables):
            values = table[variable.name].combine_chunks().dictionary_encode()
            # A held-out pair may have a label that training never saw; it gets the first.
            self.goals[:, index] = np.nan_to_num(variable.goals(values.dictionary.to_pylist()))[values.indices]

    @classmethod
    def load(cls, prepared: Path, name: str, scheme: Scheme) -> "Split":
        return cls(read_split(prepared, name), scheme)

    @classmethod
    def of(cls, annotated: "pd.DataFrame", scheme: Scheme) -> "Split":
        return cls(pa.Table.from_pandas(annotated), scheme)

    def __len__(self) -> int:
        return len(self.goals)

    def batch(self, rows: np.ndarray) -> Batch:
        pairs = self.texts.pairs(rows)
        return Batch(self.scheme.order(pairs, self.goals[rows]), pairs.responses)

    def sample(self, size: int) -> np.ndarray:
        """The same `size` rows on every call, or all."""
        return np.random.default_rng(0).permutation(len(self))[:size]

    def sharing_a_message(self, most: int) -> list[np.ndarray]:
        """The rows of each message that has several responses; the same `most` on every call."""
        texts, groups = self.texts, defaultdict(list)
        for row in self.sample(len(self)).tolist():
            groups[texts.flat[texts.starts[0, row] :][: texts.lengths[0, row]].tobytes()].append(row)
        return [np.array(rows) for rows in groups.values() if len(rows) > 1][:most]

    def in_batches(self, rows: np.ndarray, size: int) -> list[np.ndarray]:
        """Batches of messages of like length: attention is the only place where padding costs."""
        rows = rows[np.argsort(self.texts.lengths[0, rows], kind="stable")]
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def epoch(self, batch_size: int, min_steps: int, seed: int, epoch: int) -> list[np.ndarray]:
        """The global batches of one epoch. They follow from these arguments alone, not from the workers."""
        rng = np.random.default_rng([seed, epoch])
        batches: list[np.ndarray] = []
        while len(batches) < min_steps:
            rows, pool = rng.permutation(len(self)), batch_size * _POOL_BATCHES
            for start in range(0, len(rows), pool):
                batches += self.in_batches(rows[start : start + pool], batch_size)
        return [batches[index] for index in rng.permutation(len(batches))]
