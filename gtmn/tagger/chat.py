"""Adapting an act tagger from transcribed speech to typed chat, with no labels but its own.

Where a writer did end a sentence with a mark, the tagger is usually right. Its label then serves for the
same sentence without the mark, which is how many others type.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from gtmn.data.corpus import built_in_chats
from gtmn.tagger.acts import is_question
from gtmn.tagger.classifier import Tagger
from gtmn.tagger.training import Example, labels_of, split_by_hash
from gtmn.text import TERMINALS, Kind, kind_of, tokenize

TERMS = "It was adapted on model-labelled sentences of the BYU Chit-Chat dataset (MIT licence)."
_MAX_TOKENS = 30
_STATEMENTS = ("statement", "opinion")


def _turns(split: str) -> Iterator[list[str]]:
    """Whole conversations go to one split."""
    for number, turns in enumerate(built_in_chats()):
        if split_by_hash(str(number)) == split:
            yield from map(tokenize, turns)


def _marked_sentences(turn: list[str]) -> Iterator[list[str]]:
    ends = [0, *(place for place, token in enumerate(turn, 1) if token in TERMINALS)]
    for start, end in itertools.pairwise(ends):
        if end - start <= _MAX_TOKENS and any(kind_of(token) == Kind.WORD for token in turn[start:end]):
            yield turn[start:end]


def model_labelled_chat(tagger: Tagger) -> list[Example]:
    """Every question, and a third of the other sentences, without their final mark."""
    sentences = [sentence for turn in _turns("train") for sentence in _marked_sentences(turn)]
    sentences = [s for number, s in enumerate(sentences) if s[-1] == "?" or number % 3 == 0]
    labelled = zip(sentences, labels_of(tagger, sentences), strict=True)
    return [(tokens[:-1], label) for tokens, label in labelled if is_question(label) == (tokens[-1] == "?")]


def robustness(tagger: Tagger, split: str) -> dict[str, float]:
    """What becomes of one-sentence turns when their final mark is removed."""
    turns = [turn for turn in _turns(split) if list(_marked_sentences(turn)) == [turn]]
    questions = [turn[:-1] for turn in turns if turn[-1] == "?"]
    stopped = [turn for turn in turns if turn[-1] == "."]
    labelled = zip(stopped, labels_of(tagger, stopped), strict=True)
    statements = [turn[:-1] for turn, label in labelled if label in _STATEMENTS]
    return {
        "questions": len(questions),
        "still_questions": float(np.mean([is_question(label) for label in labels_of(tagger, questions)])),
        "statements": len(statements),
        "still_statements": float(np.mean([label in _STATEMENTS for label in labels_of(tagger, statements)])),
    }
