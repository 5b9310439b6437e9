"""A small network over hashed n-grams. Its file holds numbers and label names, no text of the corpus."""

import json
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F

from gtmn.errors import UserError
from gtmn.pairs import Words, unflatten
from gtmn.text import Kind

FORMAT = "1"
_BUCKET_BITS = 16
_WIDTH = 40
_HIDDEN = 128


class Tagger(nn.Module):
    def __init__(self, labels: list[str], terms: str = "") -> None:
        super().__init__()
        self.labels = labels
        self.terms = terms  # credit and licence of the data that it learned from
        self.table = nn.Parameter(torch.zeros(1 << _BUCKET_BITS, _WIDTH))
        self.layers = nn.Sequential(
            nn.Linear(3 * _WIDTH, _HIDDEN), nn.ReLU(), nn.Dropout(0.3), nn.Linear(_HIDDEN, len(labels))
        )

    def forward(self, words: Words, texts: np.ndarray) -> Tensor:
        """[B, labels] Logits for `texts`, [B, T] rows of `words`."""
        bags = []
        for hashes, present in _features(words, texts):
            if self.training:
                present = present & (torch.rand(present.shape).numpy() > 0.25)
            counts = present.sum(1)
            buckets = torch.from_numpy((hashes[present] >> (32 - _BUCKET_BITS)).astype(np.int64))
            bag = F.embedding_bag(buckets, self.table, torch.from_numpy(counts.cumsum() - counts), mode="sum")
            bags.append(bag / torch.from_numpy(np.sqrt(np.maximum(counts, 1), dtype=np.float32))[:, None])
        return self.layers(torch.cat(bags, 1))

    @torch.inference_mode()
    def predict(self, words: Words, texts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[B] Label numbers, and their probabilities."""
        with torch.autocast("cpu", enabled=False):  # a label must not depend on the generator's precision
            probabilities, labels = self(words, texts).softmax(1).max(1)
        return labels.numpy(), probabilities.numpy()

    def save(self, path: Path) -> None:
        weights = self.state_dict()
        step = weights["table"].abs().max().clamp(min=1e-9) / 127
        weights |= {"table": (weights["table"] / step).round().to(torch.int8), "step": step}
        # One key, because safetensors writes several in no fixed order.
        about = json.dumps({"format": FORMAT, "labels": self.labels, "terms": self.terms})
        save_file(weights, path, {"tagger": about})

    @classmethod
    def load(cls, path: Path) -> "Tagger":
        try:
            with safe_open(path, "pt") as file:
                about = json.loads(file.metadata()["tagger"])
                weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if about["format"] != FORMAT:
                raise UserError(f"{path} is a tagger of format {about['format']}; upgrade gtmn to read it")
            tagger = cls(about["labels"], about["terms"])
            weights["table"] = weights["table"] * weights.pop("step")
            tagger.load_state_dict(weights)
        except (OSError, SafetensorError, KeyError, TypeError, RuntimeError) as error:
            raise UserError(f"{path} is not a tagger file made by `gtmn tagger`: {error}") from None
        return tagger.eval()


def _mix(salt: int, *parts: np.ndarray) -> np.ndarray:
    mixed = np.full(parts[0].shape, salt, np.uint32)
    for part in parts:
        mixed = (mixed ^ (mixed >> 15) ^ part) * np.uint32(0x9E3779B1)
    return mixed


def _features(words: Words, texts: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Three bags of (hashes, present): n-grams anywhere, how the text starts, and how it ends.

    Only the final mark counts, and apart from the words: chat drops commas and full stops at will.
    """
    kind, hashes = words.kind[texts], words.spoken_hash[texts]
    rows = np.arange(len(texts))
    last = texts.shape[1] - 1 - (hashes[:, ::-1] > 0).argmax(1)
    mark = np.where(kind[rows, last] == Kind.WORD, 0, hashes[rows, last]).astype(np.uint32)
    spoken = (kind == Kind.WORD) & (hashes > 0)
    count = spoken.sum(1)
    framed = np.pad(unflatten(hashes[spoken], count), ((0, 0), (3, 3)))

    word, second, third = framed[:, 3:-3], framed[:, 4:-2], framed[:, 5:-1]
    grams = np.hstack([_mix(1, word), _mix(2, word, second), _mix(3, word, second, third)])
    present = np.hstack([word > 0, second > 0, (third > 0) & (np.arange(word.shape[1]) < 4)])
    a, b, c = framed[:, 3], framed[:, 4], framed[:, 5]
    x, y, z = (framed[rows, count + back] for back in range(3))
    size = np.digitize(count, [1, 2, 3, 4, 5, 7, 10, 15]).astype(np.uint32)
    start = [_mix(4, a), _mix(5, a, b), _mix(6, a, b, c), _mix(7, b), _mix(8, b, c), _mix(9, a, size)]
    end = [_mix(10, z), _mix(11, y, z), _mix(12, x, y, z), _mix(13, z, mark), _mix(14, a, mark)]
    end += [_mix(15, mark), _mix(16, size, mark)]
    edges = [np.stack(bag, 1) for bag in (start, end)]
    return [(grams, present), *((bag, np.ones(bag.shape, bool)) for bag in edges)]
