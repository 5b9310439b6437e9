"""Message-response pairs as arrays, the form in which variables measure them.

Shapes throughout the package: B pairs, S message tokens, T response tokens, V vocabulary words,
N decoder steps of a whole batch, l variables, d hidden units.
"""

import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gtmn.english import CHAT_SPELLINGS, DANGLING, LAUGHTER
from gtmn.lexicon import UNKNOWN, Lexicon
from gtmn.text import Kind, kind_of

_LAUGHTER = re.compile(LAUGHTER)


@dataclass(frozen=True)
class Words:
    """A table of words, one array per property. Row 0 is END; `Pairs` hold row numbers.

    A table that goes to a network starts with the response vocabulary, in its order.
    """

    text: np.ndarray
    kind: np.ndarray
    message_id: np.ndarray
    response_id: np.ndarray
    seen: np.ndarray  # in this many training responses
    specificity: np.ndarray
    copyable: np.ndarray
    dangling: np.ndarray
    bracket: np.ndarray  # comes in twos
    spoken_hash: np.ndarray  # what the tagger sees; 0 for what a transcript would leave out

    @classmethod
    def of(cls, words: Sequence[str], lexicon: Lexicon) -> "Words":
        kind = np.array([Kind.WORD if word == UNKNOWN else kind_of(word) for word in words], np.int8)

        def ids(table: dict[str, int]) -> np.ndarray:
            return np.array([table.get(word, len(table) - 1) for word in words], np.int64)

        return cls(
            text=np.array(words, object),
            kind=kind,
            message_id=ids(lexicon.message_ids),
            response_id=ids(lexicon.response_ids),
            seen=np.array([lexicon.responses_with.get(word, 0) for word in words], np.int64),
            specificity=np.array([lexicon.specificity(w) for w in words], np.float32) * (kind == Kind.WORD),
            copyable=np.array([w not in lexicon.too_common_to_copy for w in words], bool) & (kind == Kind.WORD),
            dangling=np.array([word in DANGLING for word in words], bool),
            bracket=np.array([word in ('"', "(", ")", "[", "]", "*") for word in words], bool),
            spoken_hash=np.array([_spoken_hash(word) for word in words], np.uint32) * (kind != Kind.EMOJI),
        )

    def __len__(self) -> int:
        return len(self.text)

    def __add__(self, other: "Words") -> "Words":
        return Words(**{name: np.concatenate([own, getattr(other, name)]) for name, own in vars(self).items()})


def _spoken_hash(word: str) -> int:
    if _LAUGHTER.fullmatch(word):
        return 0
    return zlib.crc32(CHAT_SPELLINGS.get(word, word).replace("'", "").encode())


@dataclass(frozen=True)
class Pairs:
    words: Words
    messages: np.ndarray  # [B, S] rows of `words`, padded with 0
    responses: np.ndarray  # [B, T]; while decoding, the prefixes so far

    @classmethod
    def of(
        cls,
        messages: Sequence[Sequence[str]],
        responses: Sequence[Sequence[str]],
        lexicon: Lexicon,
        vocabulary: Words,
    ) -> "Pairs":
        """`vocabulary` is the table of the lexicon's response words; other words are added after it."""
        known = lexicon.response_ids
        others: dict[str, int] = {}
        message_rows, response_rows = (
            pad([known.get(w) or others.setdefault(w, len(known) + len(others)) for w in text] for text in texts)
            for texts in (messages, responses)
        )
        return cls(vocabulary + Words.of(list(others), lexicon), message_rows, response_rows)

    def __len__(self) -> int:
        return len(self.responses)

    def __getitem__(self, rows: np.ndarray | slice) -> "Pairs":
        return Pairs(self.words, self.messages[rows], self.responses[rows])

    def with_responses(self, responses: np.ndarray) -> "Pairs":
        return replace(self, responses=responses)

    @property
    def lengths(self) -> np.ndarray:
        return np.count_nonzero(self.responses, axis=1)

    def tokens(self, rows: np.ndarray) -> list[str]:
        """One message or response, back as words."""
        return list(self.words.text[rows[rows > 0]])

    def copies(self) -> np.ndarray:
        """[B, T] Where a response first says each copyable word of its message."""
        return _first_occurrences(self.responses, self.words.copyable[self.responses], self.messages)

    def copy_sources(self) -> np.ndarray:
        """[B, S] Where each copyable word of a message first stands."""
        return _first_occurrences(self.messages, self.words.copyable[self.messages], self.messages)


def _first_occurrences(texts: np.ndarray, among: np.ndarray, within: np.ndarray) -> np.ndarray:
    """Of the positions `among` in `texts`, those that hold a word for the first time, and one of `within`."""
    rows, columns = np.nonzero(among)
    found = np.zeros(texts.shape, bool)
    if len(rows):
        word = texts[rows, columns, None]
        found[rows, columns] = ((texts[rows] == word).argmax(1) == columns) & (within[rows] == word).any(1)
    return found


def pad(texts: Iterable[Sequence[int]]) -> np.ndarray:
    texts = list(texts)
    flat = np.array([word for text in texts for word in text], np.int64)
    return unflatten(flat, np.array([len(text) for text in texts], np.int64))


def unflatten(flat: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Cut `flat` into rows of the given lengths, padded with 0 and at least one column wide."""
    filled = np.arange(lengths.max(initial=1)) < lengths[:, None]
    rows = np.zeros(filled.shape, flat.dtype)
    rows[filled] = flat
    return rows
