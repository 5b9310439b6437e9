"""A score over messages, with its confidence interval and its paired test against another system's."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import stdtr, stdtrit

LEVEL = 0.01  # of significance, as in the paper
_TRIALS, _TRIALS_AT_ONCE = 2000, 50


class Score(ABC):
    value: float

    @abstractmethod
    def left_out(self) -> np.ndarray:
        """The value without each message in turn."""

    @abstractmethod
    def p_value(self, other: Self) -> float:
        """Two-sided, against a system's score on the same messages."""

    @cached_property
    def margin(self) -> float:
        """Half the 95% confidence interval, by the jackknife. For a mean that is exactly Student's interval.

        The bootstrap would not do for Distinct: it draws responses twice, and so lowers what it measures.
        """
        values = self.left_out()
        freedom = len(values) - 1
        return float(stdtrit(freedom, 0.975) * np.sqrt(freedom * values.var())) if freedom else math.nan

    def text(self, style: str) -> str:
        return f"{self.value:{style}}" + ("" if math.isnan(self.margin) else f" ± {self.margin:{style}}")


class Mean(Score):
    """Of one number a message, tested with the paired t-test."""

    def __init__(self, values: Sequence[float] | np.ndarray) -> None:
        self.values = np.asarray(values, float)
        self.value = float(self.values.mean())

    def left_out(self) -> np.ndarray:
        return (self.values.sum() - self.values) / max(len(self.values) - 1, 1)

    def p_value(self, other: Self) -> float:
        differences = self.values - other.values
        freedom = len(differences) - 1
        if not (freedom and differences.any()):
            return 1.0
        error = np.sqrt(differences.var() / freedom)
        return float(2 * stdtr(freedom, -abs(differences.mean()) / error)) if error else 0.0


class Corpus(Score):
    """Of all responses together, tested by approximate randomisation, which never repeats a response."""

    @abstractmethod
    def swapped(self, other: Self, swaps: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """The two scores' difference in each trial. A batch of swaps is messages x trials, 1 where they trade."""

    @abstractmethod
    def __len__(self) -> int: ...

    def p_value(self, other: Self) -> float:
        chance = np.random.default_rng(0)
        shape = (len(self), _TRIALS_AT_ONCE)
        swaps = (chance.integers(0, 2, shape, np.int32) for _ in range(_TRIALS // _TRIALS_AT_ONCE))
        differences = np.concatenate(list(self.swapped(other, swaps)))
        as_large = np.count_nonzero(abs(differences) >= abs(self.value - other.value) - 1e-12)
        return (int(as_large) + 1) / (_TRIALS + 1)
