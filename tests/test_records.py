import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gtmn.config import Config
from gtmn.data import corpus
from gtmn.errors import UserError

PAIRS = [("How are you?", "NA"), ("Agent; number", "007"), ('Say "hi", ok', "3.10")]
CELLS = st.text("ab ,;\t\"'\n\u2028é😀", min_size=1, max_size=8).map(lambda text: f"x{text}")


def read(path):
    records = corpus.read_pairs(path, corpus.columns(Config()))
    return [(record.fields["message"], record.fields["response"]) for record in records if not record.problem]


def table(rows, header=("message", "response"), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows])
    return text.getvalue().encode()


def lines(rows):
    return "".join(json.dumps({"message": m, "response": r}, ensure_ascii=False) + "\n" for m, r in rows).encode()


FILES = {
    "plain.csv": table(PAIRS),
    "excel.CSV": b"\xef\xbb\xbf" + table(PAIRS, (" Message", "RESPONSE "), delimiter=";"),
    "titled.csv": b"Our chats, 2026\n\n" + table([*PAIRS[:1], (), ("", ""), *PAIRS[1:]], ("prompt", "completion")),
    "unquoted.tsv": "".join(f"{m}\t{r}\n" for m, r in [("question", "answer"), *PAIRS]).encode(),
    "packed.jsonl.gz": gzip.compress(lines(PAIRS), mtime=0),
    "number.jsonl": lines(PAIRS).replace(b'"3.10"', b"3.10") + b"\n",
    "one_broken.jsonl": lines(PAIRS) + b'{"message": "cut of',
}
REFUSED = {
    "columns.csv": (table(PAIRS, ("a", "b")), "no column 'message' or 'response' .found: a, b"),
    "empty.jsonl": (b"", "no records"),
    "latin.csv": ("message,response\né,a".encode("latin-1"), "not UTF-8"),
    "quote.csv": (b'message,response\n"open,a\nb,c\n', "line 2: bad quoting"),
    "cut.jsonl.gz": (gzip.compress(lines(PAIRS * 99), mtime=0)[:-20], "cannot read"),
    "broken.jsonl": (b"{\n" * 3 + lines(PAIRS), "3 of 6 records cannot be read; line 1"),
    "long.jsonl": (b"x" * (2 << 20), "line 1: longer than"),
    "sheet.xlsx": (b"PK", "unknown file type"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_as_people_save_it_gives_the_same_pairs(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert read(tmp_path / name) == PAIRS


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name):
    content, cause = REFUSED[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=cause):
        read(tmp_path / name)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), st.sampled_from(",;"))
def test_any_cells_survive_csv_and_json_lines(tmp_path_factory, rows, delimiter):
    for name, content in (("a.csv", table(rows, delimiter=delimiter)), ("a.jsonl", lines(rows))):
        path = tmp_path_factory.getbasetemp() / name
        path.write_bytes(content)
        assert read(path) == rows
