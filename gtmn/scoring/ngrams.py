"""BLEU and Distinct, kept as counts for each message so that messages can be left out or traded."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from sacrebleu.metrics.bleu import BLEU
from scipy.sparse import csr_array

from gtmn.scoring.significance import Corpus

Texts = Sequence[Sequence[str]]
Grams = list[list[tuple[str, ...]]]


class Bleu(Corpus):
    """Corpus BLEU-4 on tokens, from 0 to 100, with sacrebleu's default smoothing."""

    def __init__(self, responses: Texts, references: Texts) -> None:
        scorer = BLEU(tokenize="none", force=True, effective_order=True)  # only its counts are used
        pairs = zip(responses, references, strict=True)
        scores = (scorer.sentence_score(" ".join(said), [" ".join(true)]) for said, true in pairs)
        self.counts = np.array([[*own.counts, *own.totals, own.sys_len, own.ref_len] for own in scores])
        self.sums = self.counts.sum(0)
        self.value = float(_bleu(self.sums[None])[0])

    def __len__(self) -> int:
        return len(self.counts)

    def left_out(self) -> np.ndarray:
        return _bleu(self.sums - self.counts)

    def swapped(self, other: Self, swaps: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        for swap in swaps:
            gained = swap.T @ (other.counts - self.counts)
            yield _bleu(self.sums + gained) - _bleu(other.sums - gained)


def _bleu(sums: np.ndarray) -> np.ndarray:
    return np.array([BLEU.compute_bleu(row[:4], row[4:8], row[8], row[9], "exp").score for row in sums.tolist()])


class Distinct(Corpus):
    """Different n-grams over all n-grams. It falls as responses are added, so compare equal numbers of them."""

    def __init__(self, responses: Texts, n: int) -> None:
        self.grams = [[tuple(text[at : at + n]) for at in range(len(text) - n + 1)] for text in responses]
        self.counts = _count(self.grams)
        self.value = self.counts.shape[0] / max(int(self.counts.sum()), 1)

    def __len__(self) -> int:
        return len(self.grams)

    def left_out(self) -> np.ndarray:
        said = self.counts > 0
        said_nowhere_else = (said.sum(1) == 1).astype(int) @ said
        return (said.shape[0] - said_nowhere_else) / np.maximum(self.counts.sum() - self.counts.sum(0), 1)

    def swapped(self, other: Self, swaps: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        both = _count(self.grams + other.grams)
        ours, theirs = both[:, : len(self)], both[:, len(self) :]
        change = theirs - ours
        our_sums, their_sums = (counts.sum(1, np.int32)[:, None] for counts in (ours, theirs))
        for swap in swaps:
            gained = change @ swap
            yield _distinct(our_sums + gained) - _distinct(their_sums - gained)


def _count(grams: Grams) -> csr_array:
    """Different n-grams x responses."""
    ids: dict[tuple[str, ...], int] = {}
    rows = np.array([ids.setdefault(gram, len(ids)) for own in grams for gram in own], int)
    columns = np.repeat(np.arange(len(grams)), [len(own) for own in grams])
    return csr_array((np.ones(len(rows), np.int32), (rows, columns)), shape=(len(ids), len(grams)))


def _distinct(sums: np.ndarray) -> np.ndarray:
    return np.count_nonzero(sums, axis=0) / np.maximum(sums.sum(0), 1)
