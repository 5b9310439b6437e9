"""The five variables of section 6.2."""

from collections import Counter

import numpy as np

from gtmn.pairs import Pairs
from gtmn.tagger.acts import ACT_NAMES, SHIPPED_TAGGER, tag_responses
from gtmn.tagger.classifier import Tagger
from gtmn.text import Kind
from gtmn.variables.base import NEVER, Categorical, Real, Value, Variable, as_text
from gtmn.variables.order import Order

_UNIT_INTERVAL = tuple(step / 20 for step in range(21))


def _from_start(running: np.ndarray) -> np.ndarray:
    """[B, T] to [B, T + 1]: put the empty prefix's zero first."""
    return np.concatenate([np.zeros((len(running), 1), running.dtype), running], axis=1)


class Length(Categorical):
    description = "Words and punctuation marks in the response; 25 means 25 or more."
    LONGEST = 25
    labels = tuple(range(1, LONGEST + 1))
    tracked = True
    priority = 8
    examples = (4, 14)

    def measure_all(self, pairs: Pairs) -> list[Value]:
        return np.minimum(pairs.lengths, self.LONGEST).tolist()

    def progress(self, pairs: Pairs) -> np.ndarray:
        so_far = np.minimum(np.arange(pairs.responses.shape[1]), self.LONGEST - 1)
        return np.broadcast_to(so_far, pairs.responses.shape)

    def length_range(self, goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return goals + 1, np.where(goals + 1 == self.LONGEST, NEVER, goals + 1)

    def tokens_needed(self, order: Order, responses: np.ndarray) -> np.ndarray:
        fewest, most = (bound[:, None] for bound in order.length_range)
        so_far = _from_start(np.cumsum(responses > 0, axis=1))
        return np.where(so_far > most, NEVER, np.fmax(fewest - so_far, 0))

    def obstacle(self, order: Order) -> str:
        return f"this model's responses have at most {order.max_tokens} tokens"


class Act(Categorical):
    description = "The dialogue act: of the last question or, with none, of the longest sentence."
    priority = 2
    examples = ("wh-question", "opinion", "appreciation")
    only_on_request = ("uninterpretable", "non-verbal", "other")  # to order these is to ask for nonsense
    tagger: Tagger

    def __init__(self, name: str, tagger: Tagger | None = None) -> None:
        super().__init__(name, tagger or Tagger.load(SHIPPED_TAGGER))
        self.labels = self.tagger.labels

    def measure_all(self, pairs: Pairs) -> list[Value]:
        return [self.tagger.labels[label] for label in tag_responses(self.tagger, pairs)[0]]

    def doubt(self, pairs: Pairs) -> np.ndarray:
        return 1 - tag_responses(self.tagger, pairs)[1]

    def parse(self, value: object) -> Value:
        name = as_text(value)
        if name not in self.labels:
            name = ACT_NAMES.get(name, name.replace("_", "-").replace(" ", "-"))
        return name if name in self.labels else self.refuse(value)


class MultipleUtterances(Categorical):
    description = "Whether the response has two or more sentences of at least three words."
    labels = (False, True)
    priority = 4
    has_word_classes = True
    WORDS = 3

    def _scan(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """[B, T + 1] Utterances so far, the open one included, and the words in the open sentence."""
        kind = pairs.words.kind[pairs.responses]
        words = np.cumsum(kind == Kind.WORD, axis=1)
        in_sentence = words - np.maximum.accumulate(words * (kind == Kind.TERMINAL), axis=1)
        utterances = np.cumsum((in_sentence == self.WORDS) & (kind == Kind.WORD), axis=1)
        return _from_start(utterances), _from_start(in_sentence)

    def measure_all(self, pairs: Pairs) -> list[Value]:
        return (self._scan(pairs)[0][:, -1] > 1).tolist()

    def tokens_needed(self, order: Order, responses: np.ndarray) -> np.ndarray:
        utterances, words = self._scan(order.pairs(responses))
        one_more = self.WORDS + 1  # a full stop, then the words
        to_next = np.where(words >= self.WORDS, one_more, self.WORDS - words)
        to_second = np.where(utterances > 1, 0, to_next + one_more * (utterances == 0))
        return np.where(order.goal(self)[:, None] == 1, to_second, NEVER * (utterances > 1))

    def word_classes(self, order: Order, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (order.words.kind[words] == Kind.TERMINAL) & (order.goal(self)[:, None] == 1), np.array(False)

    def obstacle(self, order: Order) -> str:
        return f"two utterances take at least {2 * self.WORDS + 1} tokens"


class CopyRatio(Real):
    description = "Distinct words taken from the message, common ones aside, over the response's length."
    knots = _UNIT_INTERVAL
    tracked = True
    priority = 2
    examples = (0.15,)
    has_word_classes = True

    def _copies(self, pairs: Pairs) -> np.ndarray:
        """[B, T] Copies so far."""
        return np.cumsum(pairs.copies(), axis=1)

    def _ordered(self, order: Order, lengths: np.ndarray) -> np.ndarray:
        """[B] The ratio as a number of words; above 0, at least one."""
        goal = order.goal(self)
        return np.where(goal > 0, np.fmax(np.floor(goal * lengths + 0.501), 1), 0)

    def progress(self, pairs: Pairs) -> np.ndarray:
        return self._copies(pairs) / np.maximum(pairs.lengths, 1)[:, None]

    def measure_all(self, pairs: Pairs) -> list[Value]:
        return self.progress(pairs)[:, -1].round(4).tolist()

    def tokens_needed(self, order: Order, responses: np.ndarray) -> np.ndarray:
        planned = order.length_range[0]
        ordered = self._ordered(order, planned)
        owed = ordered[:, None] - _from_start(self._copies(order.pairs(responses)))
        exact = (~np.isnan(planned) | (ordered == 0))[:, None]
        return np.where((exact & (owed < 0)) | (ordered > order.usable_copies)[:, None], NEVER, owed.clip(0))

    def met(self, order: Order, pairs: Pairs) -> np.ndarray:
        planned = order.length_range[0]
        return self._copies(pairs)[:, -1] == self._ordered(order, np.where(planned > 0, planned, pairs.lengths))

    def word_classes(self, order: Order, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        copies = np.zeros((len(order), words.shape[1]), bool)
        rows, columns = np.nonzero(order.copy_sources)
        same = (words if len(words) == 1 else words[rows]) == order.messages[rows, columns, None]
        sources, places = np.divmod(np.flatnonzero(same), words.shape[1])  # much faster than nonzero in 2D
        copies[rows[sources], places] = True
        goal = order.goal(self)[:, None]
        return copies & (goal > 0), copies & (goal == 0)

    def typical(self, counts: Counter[Value]) -> Counter[Value]:
        return Counter({value: count for value, count in counts.items() if value})

    def obstacle(self, order: Order) -> str:
        sources = order.words.text[order.messages[order.copy_sources]]
        if not len(sources):
            return "the message has nothing to copy (stop words and the commonest words do not count)"
        usable = order.usable_copies[0]
        limit = "" if usable == len(sources) else f", and the other controls allow {usable} of them"
        return f"the only words to copy are {', '.join(sources):.200}{limit}"


class Specificity(Real):
    description = "How rare the response's rarest word is, from 0 to 1."
    knots = _UNIT_INTERVAL
    tracked = True
    has_word_classes = True

    def progress(self, pairs: Pairs) -> np.ndarray:
        return np.maximum.accumulate(pairs.words.specificity[pairs.responses], axis=1)

    def measure_all(self, pairs: Pairs) -> list[Value]:
        return self.progress(pairs)[:, -1].astype(float).round(4).tolist()

    def tokens_needed(self, order: Order, responses: np.ndarray) -> np.ndarray:
        gap = order.goal(self)[:, None] - _from_start(self.progress(order.pairs(responses)))
        return np.where(gap < -self.tolerance, NEVER, gap > self.tolerance)

    def word_classes(self, order: Order, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gap = order.goal(self)[:, None] - order.words.specificity[words]
        return np.abs(gap) <= self.tolerance, gap < -self.tolerance

    def typical(self, counts: Counter[Value]) -> Counter[Value]:
        return Counter({value: count for value, count in counts.items() if value != 1})


BUILT_IN: dict[str, type[Variable]] = {
    "length": Length,
    "act": Act,
    "multiple_utterances": MultipleUtterances,
    "copy_ratio": CopyRatio,
    "specificity": Specificity,
}
