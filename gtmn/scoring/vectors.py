"""Word vectors that owe nothing to the systems compared: a GloVe or word2vec file, or a public encoder's."""

import itertools
import re
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gtmn.data.files import File, locate
from gtmn.errors import UserError
from gtmn.lexicon import UNKNOWN

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"  # scores stay comparable if the model is updated
_HEADER = re.compile(r"(\d+) ([1-9]\d*)\s*")  # word2vec's: how many words, and how wide

Entries = Iterator[tuple[str, np.ndarray]]


class Vectors:
    def __init__(self, name: str, by_word: dict[str, Any]) -> None:
        # A zero vector has no direction, and two unknown words are not alike.
        by_word = {word: vector for word, vector in by_word.items() if word != UNKNOWN and np.any(vector)}
        if not by_word:
            raise UserError(f"{name} has a vector for none of the words to be scored")
        self.name = name
        self.rows = {word: row for row, word in enumerate(by_word)}
        self.table = np.array(list(by_word.values()), np.float32)
        if not np.isfinite(self.table).all():
            raise UserError(f"{name} holds values that are not finite numbers")

    def of(self, text: str) -> np.ndarray:
        """Words x width, without the words that have no vector."""
        return self.table[[self.rows[word] for word in text.split() if word in self.rows]]

    def coverage(self, texts: Iterable[str]) -> float:
        known = [word in self.rows for text in texts for word in text.split()]
        return sum(known) / max(len(known), 1)


def load_vectors(source: str | None, words: Collection[str] | None) -> Vectors | None:
    """The vectors of these lower-cased words. No source is the encoder, and the source `none` is no vectors.

    With None for the words it only checks the source, quickly, so that a wrong one does not cost a long run.
    """
    if source == "none":
        return None
    if source is None:
        files = _encoder_files()
        if words is None:
            return None
        return Vectors(f"the token embeddings of {ENCODER}", _from_encoder(*files, sorted(words)))
    system, path = locate(source)
    file = File(path, system)
    if file.suffix == ".zip":  # as GloVe's are published
        raise UserError(f"{file}: unpack it, and give one of its files")
    read = _binary_entries if file.suffix == ".bin" else _text_entries
    if words is None:
        if not file.is_pipe and next(read(file, lambda word: True), None) is None:
            raise UserError(f"{file} holds no vectors")
        return None
    wanted, found = set(words), dict[str, np.ndarray]()
    for word, vector in read(file, lambda word: word.lower() in wanted):
        # A cased file may have only `Paris`. Failing the word itself, its first and so commonest form stands in.
        if word == word.lower() or word.lower() not in found:
            found[word.lower()] = vector
    return Vectors(file.name, found)


def _text_entries(file: File, is_wanted: Callable[[str], bool]) -> Entries:
    lines: Iterator[tuple[int, str]] = enumerate(file.lines(newline="\n"), 1)
    first = next(lines, (1, ""))
    if header := _HEADER.fullmatch(first[1]):
        width = int(header[2])
    else:
        width, lines = first[1].rstrip().count(" "), itertools.chain([first], lines)
    if not width:
        raise UserError(f"{file} is not a GloVe or word2vec file, where a line is a word and its numbers")
    for number, line in lines:
        if is_wanted(line.partition(" ")[0]):
            word, *values = line.rstrip().rsplit(" ", width)  # a few of GloVe's words hold spaces
            try:
                vector = np.array(values, np.float32).reshape(width)
            except ValueError:
                raise UserError(f"{file}, line {number}: expected a word and {width} numbers") from None
            yield word, vector


def _binary_entries(file: File, is_wanted: Callable[[str], bool]) -> Entries:
    with file.open() as stream:
        if not (header := _HEADER.fullmatch(stream.readline(100).decode(errors="replace"))):
            raise UserError(f"{file} is not a binary word2vec file; of fastText's files, give the .vec")
        width, buffer, place = int(header[2]), b"", 0
        for _ in range(int(header[1])):
            while (space := buffer.find(b" ", place)) < 0 or len(buffer) <= space + 4 * width:
                if not (more := stream.read(1 << 20)):
                    raise UserError(f"{file} is truncated: it ends before its {header[1]} words do")
                buffer, place = buffer[place:] + more, 0
            word = buffer[place:space].decode(errors="replace").lstrip("\n")  # word2vec cuts long words anywhere
            place = space + 1 + 4 * width
            if is_wanted(word):
                yield word, np.frombuffer(buffer, "<f4", width, space + 1).copy()


def _encoder_files() -> tuple[str, str]:
    from huggingface_hub import hf_hub_download

    try:
        return (
            hf_hub_download(ENCODER, "tokenizer.json", revision=_REVISION),
            hf_hub_download(ENCODER, "model.safetensors", revision=_REVISION),
        )
    except Exception as error:  # a broken connection raises the errors of whichever HTTP client the hub uses
        reason = textwrap.shorten(str(error), 160, placeholder=" …")
        raise UserError(f"cannot download {ENCODER}; give --vectors FILE, or --vectors none ({reason})") from None


def _from_encoder(tokenizer_file: str, weights_file: str, words: Sequence[str]) -> dict[str, np.ndarray]:
    """A word's vector is the mean of its pieces'. A word that the encoder cannot spell has none."""
    from safetensors import safe_open
    from tokenizers import Tokenizer

    with safe_open(weights_file, "np") as weights:
        table = weights.get_tensor("embeddings.word_embeddings.weight")
    tokenizer = Tokenizer.from_file(tokenizer_file).compile()
    unknown, *spelled = tokenizer.encode_batch(["[UNK]", *words], add_special_tokens=False, padding=None)
    pieces = zip(words, (list(own.ids) for own in spelled), strict=True)
    return {word: table[ids].mean(0) for word, ids in pieces if ids and unknown.ids[0] not in ids}
