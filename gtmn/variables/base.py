"""The interface through which annotation, training, prediction, decoding and metrics see a variable.

A *value* is what users see: a label or a number. A *goal* is the same as a float for the networks: a class
number, or a position in [0, 1]. The goal of a variable that is still open is NaN.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from gtmn.errors import UserError
from gtmn.pairs import Pairs
from gtmn.tagger.classifier import Tagger

if TYPE_CHECKING:
    from gtmn.variables.order import Order

Value = str | bool | int | float
NEVER = 1000  # more tokens than any response has
MAX_LABELS = 1000


class Variable(ABC):
    description = ""
    tracked = False  # case 1 of section 5.1: `measure` also makes sense on a prefix
    measurable = True
    priority = 1  # what a miss costs in steering, relative to other variables
    has_word_classes = False
    only_on_request: Sequence[Value] = ()  # levels that the joint predictor never draws
    examples: Sequence[Value] = ()  # shown at the end of a run; default: the first two levels

    def __init__(self, name: str, tagger: Tagger | None = None) -> None:
        self.name = name
        self.tagger = tagger

    def measure(self, message: list[str], response: list[str]) -> Value:
        """The value of one response. Both texts come as lower-cased tokens."""
        raise NotImplementedError(f"{type(self).__name__} must define `measure`")

    def measure_all(self, pairs: Pairs) -> list[Value]:
        """`measure` for a batch. Override it for speed."""
        texts = zip(pairs.messages, pairs.responses, strict=True)
        return [self.measure(pairs.tokens(message), pairs.tokens(response)) for message, response in texts]

    def doubt(self, pairs: Pairs) -> np.ndarray:
        """[B] From 0 to 1, how unsure `measure` is. Training is told this, and decoding asks for none."""
        return np.zeros(len(pairs), np.float32)

    def progress(self, pairs: Pairs) -> np.ndarray:
        """[B, T] F(y_1:t) of Eq. 11, as goals."""
        progress = np.zeros(pairs.responses.shape, np.float32)
        for t in range(pairs.lengths.max()):
            rows = pairs.responses[:, t] > 0
            prefixes = pairs.with_responses(pairs.responses[:, : t + 1])[rows]
            progress[rows, t] = np.nan_to_num(self.goals(self.measure_all(prefixes)))
        return progress

    def tokens_needed(self, order: "Order", responses: np.ndarray) -> np.ndarray:
        """[B, T + 1] After 0..T tokens, the fewest more that could meet the goal; NEVER if none can."""
        return np.zeros((len(responses), responses.shape[1] + 1), np.int64)

    def word_classes(self, order: "Order", words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With `has_word_classes`: which of `words`, [B or 1, M], serve the goal and which rule it out."""
        raise NotImplementedError

    def length_range(self, goals: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The fewest and most tokens, if this is the variable that sets them."""
        return None

    def obstacle(self, order: "Order") -> str:
        """Why the one goal in `order` cannot be met."""
        return "it does not fit the other controls"

    def met(self, order: "Order", pairs: Pairs) -> np.ndarray:
        """[B] Whether each finished response does what was ordered."""
        return self.matches(self.goals(self.measure_all(pairs)), order.goal(self))

    def refuse(self, value: object) -> NoReturn:
        raise UserError(f"{self.name} cannot be {value!r:.60}; valid values: {self.span(self.levels)}")

    @property
    @abstractmethod
    def levels(self) -> list[Value]:
        """The values that stand for all others in embeddings and in the joint predictor."""

    @abstractmethod
    def level_of(self, goals: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def goals(self, values: Sequence[Value]) -> np.ndarray: ...

    @abstractmethod
    def value(self, goal: float) -> Value: ...

    @abstractmethod
    def parse(self, value: object) -> Value:
        """Check what a caller ordered, given as text or as the value itself."""

    @abstractmethod
    def matches(self, measured: np.ndarray, goals: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def span(self, values: Sequence[Value]) -> str:
        """`values` in words, for a message."""

    @abstractmethod
    def fit(self, counts: Counter[Value], state: dict[str, Any] | None) -> dict[str, Any]:
        """The state to store, from the training split's values and, in fine-tuning, the earlier state."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None: ...

    @abstractmethod
    def schema(self) -> dict[str, Any]:
        """The valid values, as JSON Schema."""


def as_text(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip().lower()


class Categorical(Variable):
    labels: Sequence[Value] = ()  # to these, the values seen in training are added

    @property
    def levels(self) -> list[Value]:
        return list(self.labels)

    def level_of(self, goals: np.ndarray) -> np.ndarray:
        return goals.astype(np.int64)

    def goals(self, values: Sequence[Value]) -> np.ndarray:
        numbers = {label: number for number, label in enumerate(self.labels)}
        return np.array([numbers.get(value, math.nan) for value in values], np.float32)

    def value(self, goal: float) -> Value:
        return self.labels[int(goal)]

    def parse(self, value: object) -> Value:
        for label in self.labels:
            if as_text(label) == as_text(value):
                return label
        self.refuse(value)

    def matches(self, measured: np.ndarray, goals: np.ndarray) -> np.ndarray:
        return measured == goals

    def span(self, values: Sequence[Value]) -> str:
        first = values[0]
        if type(first) is int and len(values) > 2 and list(values) == list(range(first, first + len(values))):
            return f"{first} to {values[-1]}"
        return ", ".join(map(as_text, values[:50])) + (", ..." if len(values) > 50 else "")

    def fit(self, counts: Counter[Value], state: dict[str, Any] | None) -> dict[str, Any]:
        labels = list(dict.fromkeys([*self.labels, *(state["labels"] if state else ()), *sorted(counts)]))
        if len(labels) > MAX_LABELS:
            raise UserError(f"{self.name} has over {MAX_LABELS} labels; if they are numbers, set kind: numeric")
        return {"labels": labels}

    def restore(self, state: dict[str, Any]) -> None:
        self.labels = state["labels"]

    def schema(self) -> dict[str, Any]:
        return {"enum": list(self.labels)}


class Real(Variable):
    """Goals run evenly over `knots`. By default those are training quantiles, so outliers squeeze nothing."""

    knots: Sequence[float] = ()
    tolerance = 0.05  # as a goal
    examples: Sequence[Value] = ("low", "high")
    named: dict[str, float]  # low, medium and high

    @property
    def levels(self) -> list[Value]:
        return list(self.knots)

    def level_of(self, goals: np.ndarray) -> np.ndarray:
        return np.rint(goals * (len(self.knots) - 1)).astype(np.int64)

    def goals(self, values: Sequence[Value]) -> np.ndarray:
        places = np.linspace(0, 1, len(self.knots))
        return np.interp(np.asarray(values, float), self.knots, places).astype(np.float32)

    def value(self, goal: float) -> Value:
        level = float(goal) * (len(self.knots) - 1)
        if abs(level - round(level)) < 1e-5:
            return self.knots[round(level)]
        return float(f"{np.interp(level, range(len(self.knots)), self.knots):.4g}")

    def parse(self, value: object) -> Value:
        try:
            number = self.named[as_text(value)] if as_text(value) in self.named else float(str(value))
        except ValueError:
            self.refuse(value)
        return number if self.knots[0] <= number <= self.knots[-1] else self.refuse(value)

    def matches(self, measured: np.ndarray, goals: np.ndarray) -> np.ndarray:
        return np.abs(measured - goals) <= self.tolerance

    def span(self, values: Sequence[Value]) -> str:
        ends = " to ".join(f"{value:g}" for value in dict.fromkeys([values[0], values[-1]]))
        return ", ".join(
            [ends, *(name for name, v in self.named.items() if float(values[0]) <= v <= float(values[-1]))]
        )

    def typical(self, counts: Counter[Value]) -> Counter[Value]:
        """The values whose thirds are called low, medium and high."""
        return counts

    def fit(self, counts: Counter[Value], state: dict[str, Any] | None) -> dict[str, Any]:
        knots = list(state["knots"] if state else self.knots)
        if not self.knots:
            seen = sorted(set(_quantiles(counts, np.linspace(0, 1, 21))))
            knots = sorted({*knots, seen[0], seen[-1]}) if state else seen
        if len(knots) < 2:
            raise UserError(f"{self.name} is {knots[0]:g} in every training pair, so it cannot be a control")
        thirds = _quantiles(self.typical(counts) or counts, np.array([1, 3, 5]) / 6)
        return {"knots": knots, "named": dict(zip(("low", "medium", "high"), thirds, strict=True))}

    def restore(self, state: dict[str, Any]) -> None:
        self.knots, self.named = state["knots"], state["named"]

    def schema(self) -> dict[str, Any]:
        number = {"type": "number", "minimum": self.knots[0], "maximum": self.knots[-1]}
        return {"anyOf": [number, {"enum": list(self.named)}]}


def _quantiles(counts: Counter[Value], shares: np.ndarray) -> list[float]:
    values = np.array(list(counts), float)
    return np.quantile(values, shares, weights=list(counts.values()), method="inverted_cdf").tolist()
