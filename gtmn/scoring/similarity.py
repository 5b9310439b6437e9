"""The embedding metrics of section 6.4, as raw cosines. A text with no known word scores 0 against any other."""

from collections.abc import Sequence

import numpy as np

from gtmn.scoring.vectors import Vectors


def similarities(response: str, reference: str, vectors: Vectors) -> tuple[float, float, float]:
    """Embedding Average, Extrema and Greedy."""
    said, true = vectors.of(response), vectors.of(reference)
    if not (len(said) and len(true)):
        return 0.0, 0.0, 0.0
    words = _cosines(said, true)
    average, extrema = _cosines(_pooled(said), _pooled(true)).diagonal().tolist()
    return average, extrema, float(words.max(0).mean() + words.max(1).mean()) / 2


def one_to_many(responses: Sequence[str], references: Sequence[str], vectors: Vectors) -> list[float]:
    """A-bow precision and recall, then E-bow's, for one message (Zhao et al., 2017).

    Precision is the mean over responses of the closest reference, and recall the reverse.
    """
    table = np.array([[similarities(said, true, vectors) for true in references] for said in responses])
    return [float(table[..., kind].max(axis).mean()) for kind in (0, 1) for axis in (1, 0)]


def _pooled(words: np.ndarray) -> np.ndarray:
    """The sum, and each dimension's value of largest magnitude, with its sign."""
    highest, lowest = words.max(0), words.min(0)
    return np.array([words.sum(0), np.where(highest >= -lowest, highest, lowest)])


def _cosines(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.outer(np.vecdot(ours, ours), np.vecdot(theirs, theirs)))
    return ours @ theirs.T / np.maximum(lengths, 1e-30)  # words can sum to zero
