import gzip

import numpy as np
import pytest

from gtmn.errors import UserError
from gtmn.scoring.similarity import similarities
from gtmn.scoring.vectors import ENCODER, load_vectors
from tests.commands import gtmn

# As float32, 2.5 ends in a space and the last of Paris's numbers starts with a newline.
ENTRIES = {"Cat": [9, 9], "cat": [1, 2.5], "Paris": [3, 1.0000012], "PARIS": [8, 8], "café": [-1, 0], "x": [7, 7]}
HEADER = f"{len(ENTRIES)} 2\n".encode()
GLOVE = "".join(f"{word} {x} {y}\n" for word, (x, y) in ENTRIES.items()).encode()


def binary(entries, end=b"\n"):
    rows = (f"{word} ".encode() + np.array(vector, "<f4").tobytes() + end for word, vector in entries.items())
    return f"{len(entries)} {len(next(iter(entries.values())))}\n".encode() + b"".join(rows)


def written(path, content):
    path.write_bytes(content)
    return str(path)


FILES = {
    "glove.txt": GLOVE + b"cat . . 5 5\n",
    "windows.txt": b"\xef\xbb\xbf" + GLOVE.replace(b"\n", b"\r\n"),
    "word2vec.vec": HEADER + GLOVE.replace(b"\n", b" \n"),
    "word2vec.bin": binary(ENTRIES),
    "unbroken.bin.gz": gzip.compress(binary(ENTRIES, end=b"")),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_vectors(tmp_path, name):
    source = written(tmp_path / name, FILES[name])
    assert load_vectors(source, None) is None
    vectors = load_vectors(source, {"cat", "paris", "café", "zork"})
    assert vectors.of("café zork cat paris x") == pytest.approx(np.array([[-1, 0], [1, 2.5], [3, 1.0000012]]))
    assert (vectors.name, vectors.coverage(["cat cat", "", "zork paris"])) == (name, 0.75)


def test_a_binary_file_longer_than_one_read(tmp_path):
    table = np.random.default_rng(0).normal(size=(2000, 300)).astype(np.float32)
    entries = {f"w{row}": vector for row, vector in enumerate(table)}
    vectors = load_vectors(written(tmp_path / "long.bin", binary(entries)), entries)
    assert np.array_equal(vectors.of(" ".join(entries)), table)


def test_unknown_words_and_zero_vectors_are_left_out(tmp_path):
    source = written(tmp_path / "v.txt", b"<unk> 1 1\npad 0 0\ncat 1 2\n")
    assert load_vectors(source, {"<unk>", "pad", "cat"}).of("<unk> pad cat").tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("missing.txt", None, "cannot read"),
        ("empty.txt", b"", "not a GloVe or word2vec file"),
        ("prose.txt", b"Read me first\n", "line 1: expected a word and 2 numbers"),
        ("header.vec", HEADER, "holds no vectors"),
        ("narrow.vec", HEADER + b"cat 1\n", "line 2: expected a word and 2 numbers"),
        ("fasttext.bin", b"\xba\x16O/\x0c\0\0\0", "give the .vec"),
        ("cut.bin", binary(ENTRIES)[:10], "truncated"),
        ("glove.6B.zip", b"PK\x03\x04", "unpack it"),
    ],
)
def test_the_check_before_a_run_refuses(tmp_path, name, content, problem):
    source = str(tmp_path / name) if content is None else written(tmp_path / name, content)
    with pytest.raises(UserError, match=problem):
        load_vectors(source, None)


@pytest.mark.parametrize(
    ("later", "problem"), [(b"cat 1 x\n", "line 2"), (b"cat 1 nan\n", "not finite"), (b"", "none of the words")]
)
def test_the_check_reads_one_entry_and_loading_finds_the_rest(tmp_path, later, problem):
    source = written(tmp_path / "v.txt", b"dog 1 2\n" + later)
    assert load_vectors(source, None) is None
    with pytest.raises(UserError, match=problem):
        load_vectors(source, {"cat"})


def test_the_default_downloads_and_knows_meanings():
    assert load_vectors(None, None) is None
    vectors = load_vectors(None, {"cat", "kitten", "invoice", "zorkish", "😀"})
    assert ENCODER in vectors.name and vectors.of("zorkish 😀").shape == (1, 384)
    assert similarities("cat", "kitten", vectors)[0] > similarities("cat", "invoice", vectors)[0] + 0.2


def test_offline_the_default_says_what_to_give_instead(tmp_path):
    (tmp_path / "a.csv").write_text("message,reference,response\nhi,yo,hey\n")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    assert "--vectors none" in gtmn(tmp_path, "evaluate", "--responses", "a.csv", fails=True, **offline).stderr
