"""What a model knows about words, all of it counted on the training split."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from gtmn.english import STOP_WORDS
from gtmn.text import PLACEHOLDERS, Kind, kind_of

END = ""  # first in both vocabularies; it also pads, and starts the decoder
UNKNOWN = "<unk>"  # last in both, among the rarest words

SpecificityScale = Literal["log", "paper"]


@dataclass
class WordCounts:
    """Counts over part of a corpus. They add up."""

    in_messages: Counter[str] = field(default_factory=Counter)
    in_responses: Counter[str] = field(default_factory=Counter)
    responses_with: Counter[str] = field(default_factory=Counter)
    spellings: Counter[str] = field(default_factory=Counter)  # as written, where no sentence starts

    def add(self, other: "WordCounts") -> None:
        for name, counter in vars(self).items():
            counter.update(getattr(other, name))


@dataclass
class Lexicon:
    message_words: list[str] = field(default_factory=lambda: [END, UNKNOWN])
    response_words: list[str] = field(default_factory=lambda: [END, UNKNOWN])  # commonest first
    responses_with: dict[str, int] = field(default_factory=dict)
    frequent: list[str] = field(default_factory=list)
    spellings: dict[str, str] = field(default_factory=dict)
    scale: SpecificityScale = "log"

    @classmethod
    def build(
        cls,
        counts: WordCounts,
        size: int,
        min_count: int,
        frequent: int,
        scale: SpecificityScale,
        base: "Lexicon | None" = None,
    ) -> "Lexicon":
        """With a `base` (fine-tuning), its words stay and the counts add to its own."""
        base = base or cls()

        def vocabulary(counter: Counter[str], seen: Counter[str], kept: list[str]) -> list[str]:
            words = [w for w in _ranked(counter) if seen[w] >= min_count and w not in PLACEHOLDERS]
            return list(dict.fromkeys(kept[1:-1] + words[:size]))

        responses_with = counts.responses_with + Counter(base.responses_with)
        said = vocabulary(counts.in_responses, counts.responses_with, base.response_words)
        said.sort(key=lambda word: -responses_with[word])
        # On the paper's scale a word seen once scores like an unseen one, so it need not be stored.
        counted = said + [w for w in _ranked(responses_with) if responses_with[w] > 1 and scale == "paper"]
        spellings: dict[str, str] = {}
        for spelling in _ranked(counts.spellings):
            spellings.setdefault(spelling.lower(), spelling)
        return cls(
            message_words=[
                END,
                *vocabulary(counts.in_messages, counts.in_messages, base.message_words),
                UNKNOWN,
            ],
            response_words=[END, *said, UNKNOWN],
            responses_with={word: responses_with[word] for word in counted},
            frequent=base.frequent or _ranked(counts.in_messages + counts.in_responses)[:frequent],
            spellings={w: spellings[w] for w in said if spellings.get(w, w) != w} | base.spellings,
            scale=scale,
        )

    @cached_property
    def message_ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.message_words)}

    @cached_property
    def response_ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.response_words)}

    @cached_property
    def too_common_to_copy(self) -> frozenset[str]:
        return STOP_WORDS.union(self.frequent)

    @cached_property
    def _count_range(self) -> tuple[int, int]:
        counts = [count for word, count in self.responses_with.items() if kind_of(word) == Kind.WORD]
        rarest = 1 if self.scale == "paper" else min(counts, default=1)
        return rarest, max([*counts, rarest + 1])

    def specificity(self, word: str) -> float:
        """0 for the commonest word, 1 for the rarest and for unknown ones."""
        rarest, commonest = self._count_range
        count = min(self.responses_with.get(word, rarest), commonest)
        if self.scale == "paper":  # the factor log(1 + |R|) cancels in the min-max normalisation
            return (1 / count - 1 / commonest) / (1 / rarest - 1 / commonest)
        return math.log(commonest / count) / math.log(commonest / rarest)

    def spell(self, word: str) -> str:
        return word.capitalize() if word == "i" or word.startswith("i'") else self.spellings.get(word, word)


def _ranked(counter: Counter[str]) -> list[str]:
    """Ties go by spelling, so the order does not depend on how the corpus was sharded."""
    return sorted(counter, key=lambda word: (-counter[word], word))
