"""What a record holds: a pair, a conversation, or one post of a reply tree.

A pair comes out as `message` and `response`, and a post as `id`, `parent` and `response`, its text. Each
also has the columns of the variables.
"""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import Any

from gtmn.config import Config
from gtmn.data.records import Values, as_list, column_key, first_of, text_of
from gtmn.errors import UserError

Fields = dict[str, str]


def _names(chosen: str | None, usual: str) -> list[str]:
    return [column_key(chosen)] if chosen else usual.split()


class Layout(ABC):
    def __init__(self, config: Config) -> None:
        self.columns = {v.name: [column_key(v.column)] for v in config.variables if v.column}

    @abstractmethod
    def fits(self, names: Collection[str]) -> bool: ...

    @abstractmethod
    def read(self, values: Values) -> list[Fields]:
        """Raises UserError for a record that is broken."""

    def labels(self, values: Values) -> Fields:
        return {name: text_of(values, column) for name, column in self.columns.items()}


class PairTable(Layout):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        data = config.data
        self.message = _names(data.message_column, "message prompt question query instruction context input source")
        self.response = _names(data.response_column, "response completion reply answer output target")

    def fits(self, names: Collection[str]) -> bool:
        return bool(first_of(names, self.message) and first_of(names, self.response))

    def read(self, values: Values) -> list[Fields]:
        try:
            message = text_of(values, self.message)
        except UserError:  # a context may list the turns so far; the response answers the last
            turns = values.get(first_of(values, self.message) or "")
            if not (isinstance(turns, list) and turns and isinstance(turns[-1], str)):
                raise
            message = turns[-1]
        return [{"message": message, "response": text_of(values, self.response)} | self.labels(values)]


class Conversations(Layout):
    """Every turn answers the one before it. What one speaker says in a row is one turn."""

    TURNS = ("messages", "conversations", "conversation", "dialog", "dialogue", "turns", "utterances")
    TEXT = ("content", "value", "text", "utterance", "message")
    SPEAKER = ("role", "from", "speaker")
    NOT_DIALOGUE = ("system", "developer", "tool", "function", "function_call", "observation")

    def fits(self, names: Collection[str]) -> bool:
        return bool(first_of(names, self.TURNS))

    def read(self, values: Values) -> list[Fields]:
        name = first_of(values, self.TURNS) or self.TURNS[0]
        if (listed := as_list(values.get(name))) is None:
            raise UserError(f"{name!r} is not a list of turns")
        turns = []
        for _, run in itertools.groupby(self._spoken(listed), lambda said: said[0]):
            _, texts, owns = zip(*run, strict=True)
            turns.append((as_one_turn(list(texts)), owns[-1]))
        return [
            {"message": message, "response": response} | (self.labels(values | own) if self.columns else {})
            for (message, _), (response, own) in itertools.pairwise(turns)
        ]

    def _spoken(self, turns: list[Any]) -> Iterator[tuple[object, str, Values]]:
        for number, turn in enumerate(turns):
            own = {key.lower(): value for key, value in turn.items()} if isinstance(turn, dict) else {"text": turn}
            speaker = str(own.get(first_of(own, self.SPEAKER) or "") or "").lower()
            if speaker in self.NOT_DIALOGUE or (own.get("tool_calls") and not own.get("content")):
                continue
            if isinstance(parts := own.get("content"), list):
                texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
                own["content"] = " ".join(text for text in texts if isinstance(text, str))
            yield speaker or number, text_of(own, self.TEXT), own


def as_one_turn(bubbles: list[str]) -> str:
    """Sending a chat bubble ends a sentence, with or without a full stop."""
    bubbles = [bubble.strip() for bubble in bubbles]
    return " ".join([bubble + "." if bubble[-1:].isalnum() else bubble for bubble in bubbles[:-1]] + bubbles[-1:])


class ReplyTree(Layout):
    """Pushshift, Twitter's API v1.1 and v2, Kaggle's customer support file and ConvoKit."""

    _ROUNDED = re.compile(r"\d\.\d+[eE]\+?\d+|\d{16,}\.0")

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        data = config.data
        self.id = _names(data.id_column, "id_str tweet_id id")
        self.parent = _names(
            data.parent_column,
            "in_reply_to_status_id_str in_reply_to_status_id in_response_to_tweet_id parent_id reply-to reply_to",
        )
        self.text = _names(data.text_column, "full_text text body title")

    def fits(self, names: Collection[str]) -> bool:
        return bool(first_of(names, self.id) and first_of(names, self.text))

    def read(self, values: Values) -> list[Fields]:
        if not self.fits(values) and first_of(values, ("delete", "limit", "scrub_geo", "meta", "errors")):
            return []  # a notice in a stream of tweets, or an empty page
        own, parent, text = self._key(values, self.id), self._parent(values), text_of(values, self.text)
        if not own:
            raise UserError("no id")
        if first_of(values, self.text) == "title":  # a Reddit submission
            own = "t3_" + own.removeprefix("t3_")
            if (body := values.get("selftext")) and body not in ("[deleted]", "[removed]"):
                text = as_one_turn([text, text_of(values, ["selftext"])])
        elif parent.startswith(("t1_", "t3_")):
            own = "t1_" + own.removeprefix("t1_")
        for name, key in (("extended_tweet", "full_text"), ("note_tweet", "text")):
            if isinstance(values.get(name), dict) and values[name].get(key):
                text = text_of(values[name], [key])
        if self.columns and isinstance(values.get("meta"), dict):
            values = {key.lower(): value for key, value in values["meta"].items()} | values
        labels = self.labels(values) if parent else dict.fromkeys(self.columns, "")
        return [{"id": own, "parent": parent, "response": text} | labels]

    def _parent(self, values: Values) -> str:
        if values.get("retweeted_status"):
            return ""
        if first_of(values, self.parent):
            return self._key(values, self.parent)
        references = (own for own in as_list(values.get("referenced_tweets")) or () if isinstance(own, dict))
        return next((self._key(own, ["id"]) for own in references if own.get("type") == "replied_to"), "")

    def _key(self, values: Values, names: list[str]) -> str:
        """A table with blanks that went through floats spells 7 as 7.0, and has lost a long id's last digits."""
        key = text_of(values, names).strip()
        if "." in key and self._ROUNDED.fullmatch(key):
            raise UserError(f"the id {key} was rounded as a number; export the column as text")
        return "" if key in ("nan", "NaN", "None", "null", "NULL", "NA") else key.removesuffix(".0")


def layouts(config: Config) -> list[Layout]:
    """Those that a file may have, in the order in which they are tried."""
    data = config.data
    kinds = {"pairs": PairTable, "conversations": Conversations, "replies": ReplyTree}
    chosen = "pairs" if data.format == "aligned" else data.format
    if chosen == "auto" and (data.message_column or data.response_column):
        chosen = "pairs"
    if chosen == "auto" and (data.id_column or data.parent_column or data.text_column):
        chosen = "replies"
    return [kind(config) for name, kind in kinds.items() if chosen in ("auto", name)]  # type: ignore[abstract]
