"""An act tagger that decoding never sees, to check that steering does not merely please the shipped one.

It shares only Switchboard with that one: a biGRU over a word list, punctuation included, with no hashed
n-grams, no rewriting into chat style and no chat.
"""

import random
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from gtmn.tagger.training import Example, switchboard_examples

_BATCH = 128


class SecondTagger(nn.Module):
    def __init__(self, swda: Path, cache: Path) -> None:
        super().__init__()
        torch.manual_seed(0)
        examples = switchboard_examples(swda)
        counts = Counter(token for tokens, _ in examples["train"] for token in tokens)
        self.ids = {word: row for row, (word, _) in enumerate(counts.most_common(5000), 1)}
        self.labels = sorted({label for _, label in examples["train"]})
        self.embedding = nn.Embedding(len(self.ids) + 1, 64)
        self.gru = nn.GRU(64, 64, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(128, len(self.labels)))
        if not cache.exists():
            self._fit(examples["train"], epochs=3)
            save_file(self.state_dict(), cache)
        self.load_state_dict(load_file(cache))
        texts, labels = zip(*examples["test"], strict=True)
        self.test_accuracy = sum(map(str.__eq__, self._label(texts), labels)) / len(labels)

    def forward(self, texts: Sequence[Sequence[str]]) -> Tensor:
        rows = [torch.tensor([self.ids.get(token, 0) for token in text[:50]] or [0]) for text in texts]
        lengths = torch.tensor(list(map(len, rows)))
        packed = pack_padded_sequence(self.embedding(pad_sequence(rows, True)), lengths, True, False)
        return self.head(pad_packed_sequence(self.gru(packed)[0], True, -1)[0].amax(1))

    def _fit(self, examples: list[Example], epochs: int) -> None:
        examples = sorted(random.Random(0).sample(examples, len(examples)), key=lambda e: len(e[0]) // 6)
        batches = [examples[start : start + _BATCH] for start in range(0, len(examples), _BATCH)] * epochs
        optimizer = torch.optim.AdamW(self.parameters(), 5e-3, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
        for batch in random.Random(0).sample(batches, len(batches)):
            targets = torch.tensor([self.labels.index(label) for _, label in batch])
            optimizer.zero_grad()
            nn.functional.cross_entropy(self([tokens for tokens, _ in batch]), targets).backward()
            optimizer.step()
            schedule.step()

    @torch.inference_mode()
    def _label(self, texts: Sequence[Sequence[str]]) -> list[str]:
        return [self.labels[label] for label in self.eval()(texts).argmax(1)]

    def acts(self, responses: Sequence[Sequence[str]]) -> list[str]:
        """By the product's definition: the act of the last question or, with none, of the longest sentence."""
        sentences = [[s.split() for s in re.split(r"(?<= [.?!]) (?=\w)", " ".join(r))] for r in responses]
        labels = iter(self._label([sentence for own in sentences for sentence in own]))
        acts = []
        for own in sentences:
            labelled = [(len(sentence), next(labels)) for sentence in own][::-1]
            asked = [act for _, act in labelled if act.endswith("question") and act != "backchannel-question"]
            acts.append(asked[0] if asked else max(labelled, key=lambda pair: pair[0])[1])
        return acts
