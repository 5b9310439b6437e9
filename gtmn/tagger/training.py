"""Training a tagger on Switchboard or on a labelled file."""

import copy
import random
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from gtmn.data.files import File
from gtmn.data.records import read_columns
from gtmn.errors import UserError
from gtmn.lexicon import Lexicon
from gtmn.pairs import Pairs, Words
from gtmn.tagger import switchboard
from gtmn.tagger.acts import ACT_NAMES
from gtmn.tagger.classifier import Tagger
from gtmn.text import tokenize

Example = tuple[list[str], str]  # tokens, label
SPLITS = ("train", "validation", "test")
_MAX_TOKENS = 100
_MAX_LABELS = 1000
_BATCH = 256
_FULL_QUESTIONS = ("yes-no-question", "wh-question", "open-question")
_SPOKEN_ONLY = ("uh", "um")


def split_by_hash(key: str) -> str:
    return {0: "validation", 1: "test"}.get(zlib.crc32(key.encode()) % 10, "train")


def switchboard_examples(path: Path) -> dict[str, list[Example]]:
    """Split by `val_conversations.txt` and `test_conversations.txt` beside the archive, or else by hash."""
    listed = {
        number.strip().removeprefix("sw"): split
        for split, name in (("validation", "val_conversations.txt"), ("test", "test_conversations.txt"))
        if path.with_name(name).exists()
        for number in File(str(path.with_name(name))).lines()
    }
    examples: dict[str, list[Example]] = {split: [] for split in SPLITS}
    for utterance in switchboard.read_switchboard(path):
        split = listed.get(utterance.conversation, "train") if listed else split_by_hash(utterance.conversation)
        examples[split].append((tokenize(utterance.text)[:_MAX_TOKENS], ACT_NAMES[utterance.tag]))
    return examples


def file_examples(path: Path, text: str, label: str) -> dict[str, list[Example]]:
    examples: dict[str, list[Example]] = {split: [] for split in SPLITS}
    columns = read_columns(File(str(path)), [[text.lower()], [label.lower()]])
    rows = [(tokenize(said)[:_MAX_TOKENS], name.strip().lower()) for _, (said, name) in columns]
    are_tags = all(name in ACT_NAMES for _, name in rows if name) and any(n not in ("no", "") for _, n in rows)
    for tokens, name in rows:
        if tokens and name:
            examples[split_by_hash(" ".join(tokens))].append((tokens, ACT_NAMES[name] if are_tags else name))
    return examples


def as_in_chat(examples: Sequence[Example], rng: random.Random) -> list[Example]:
    """One epoch's view of the examples, some rewritten the way people type."""
    lead_ins = [tokens for tokens, label in examples if len(tokens) < 8 and not label.endswith("question")]
    rewritten = []
    for tokens, label in examples:
        if rng.random() < 0.3:
            tokens = [token for token in tokens if token not in _SPOKEN_ONLY] or tokens
        if tokens[-1:] == ["."] and rng.random() < 0.4:
            tokens = [*tokens[:-1], *rng.choice([[], [], [], ["!"]])]
        rewritten.append((tokens, label))
        if label in _FULL_QUESTIONS and tokens[-1:] == ["?"] and lead_ins:
            rewritten.append((tokens[:-1], label))
            if rng.random() < 0.5:  # "good how are you"
                rewritten.append((rng.choice(lead_ins)[:-1] + tokens[: rng.choice([-1, None])], label))
    return rewritten


def as_pairs(texts: Sequence[list[str]]) -> Pairs:
    lexicon = Lexicon()
    return Pairs.of([[]] * len(texts), texts, lexicon, Words.of(lexicon.response_words, lexicon))


def labels_of(tagger: Tagger, texts: Sequence[list[str]]) -> list[str]:
    pairs = as_pairs(texts)
    parts = np.array_split(pairs.responses, len(texts) // 10_000 + 1)
    return [tagger.labels[label] for part in parts for label in tagger.eval().predict(pairs.words, part)[0]]


def accuracy(tagger: Tagger, examples: Sequence[Example]) -> float:
    predicted = labels_of(tagger, [tokens for tokens, _ in examples])
    return float(np.mean([guess == label for guess, (_, label) in zip(predicted, examples, strict=True)]))


def train_tagger(
    examples: dict[str, list[Example]],
    terms: str,
    epochs: int,
    say: Callable[[str], None],
    extra: Sequence[Example] = (),
) -> Tagger:
    """The running average of the weights at the epoch with the best validation accuracy.

    `extra` examples are trained on as they are.
    """
    labels = sorted({label for _, label in examples["train"]})
    if not 2 <= len(labels) <= _MAX_LABELS or not all(examples.values()):
        sizes = ", ".join(f"{len(examples[split])} {split}" for split in SPLITS)
        raise UserError(f"need 2 to {_MAX_LABELS} labels and texts in each split; got {len(labels)}, {sizes}")
    torch.manual_seed(0)
    rng = random.Random(0)
    tagger = Tagger(labels, terms)
    tagger.table.data.normal_(std=0.02)
    average = torch.optim.swa_utils.AveragedModel(tagger, multi_avg_fn=_recent_average)
    optimizer = torch.optim.AdamW(tagger.parameters(), lr=2e-3, weight_decay=0.1, fused=True)
    best, best_accuracy = tagger, -1.0
    for epoch in range(1, epochs + 1):
        seen = as_in_chat(examples["train"] * max(1, 10_000 // len(examples["train"])), rng)
        seen += extra
        rng.shuffle(seen)
        pairs = as_pairs([tokens for tokens, _ in seen])
        targets = torch.from_numpy(np.searchsorted(labels, [label for _, label in seen]))
        for step, start in enumerate(range(0, len(seen), _BATCH)):
            rows = slice(start, start + _BATCH)
            optimizer.zero_grad()
            F.cross_entropy(tagger(pairs.words, pairs.responses[rows]), targets[rows]).backward()
            optimizer.step()
            if step % 10 == 0:
                average.update_parameters(tagger)
        assert isinstance(average.module, Tagger)
        score = accuracy(average.module, examples["validation"])
        say(f"epoch {epoch}: validation accuracy {score:.1%}")
        if score >= best_accuracy:
            best, best_accuracy = copy.deepcopy(average.module), score
    return best


def _recent_average(averages: Sequence[torch.Tensor], weights: Sequence[torch.Tensor], count: object) -> None:
    assert isinstance(count, torch.Tensor)
    for average, weight in zip(averages, weights, strict=True):
        average.lerp_(weight, 4 / (float(count) + 4))
