"""Tables of pairs, as people really save them."""

import bz2
import csv
import functools
import gzip
import http.server
import io
import json
import threading
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gtmn.config import Config
from gtmn.data import corpus
from gtmn.data.files import MAX_RECORD_CHARACTERS, zstd
from gtmn.errors import UserError

PAIRS = [("How are you?", "NA"), ("Agent; number", "007"), ('"Hi", she said', "3.10"), ("None", "null")]
CELLS = st.text("ab ,;\t\"'\n\r\u2028é😀[]{}\\", min_size=1, max_size=8).map(lambda text: f"x{text}")


def records(*paths, **data):
    config = Config.checked({"data": {"paths": list(map(str, paths)), **data}})
    return [record for source in corpus.sources(config) for record in corpus.read_source(source, config)]


def read(*paths, **data):
    return [(own.values["message"], own.values["response"]) for own in records(*paths, **data) if not own.problem]


def table(rows, header=("message", "response"), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows])
    return text.getvalue().encode()


def objects(rows):
    return [{"message": message, "response": response} for message, response in rows]


def lines(rows):
    return "".join(json.dumps(own, ensure_ascii=False) + "\n" for own in objects(rows)).encode()


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(objects(rows)), packed := io.BytesIO())
    return packed.getvalue()


def long_window(data):
    """Streamed, so that the frame asks for the whole 2 GiB window as Pushshift's do."""
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return packer.compress(data) + packer.flush()


FILES = {
    "plain.csv": table(PAIRS),
    "excel.CSV": b"\xef\xbb\xbf" + table(PAIRS, (" Message", "RESPONSE "), delimiter=";"),
    "titled.csv": b"Our chats, 2026\n\n" + table([*PAIRS[:1], (), ("", ""), *PAIRS[1:]], ("prompt", "completion")),
    "quoted.tsv.bz2": bz2.compress(table(PAIRS, ("context", "response"), delimiter="\t")),
    "unquoted.txt": "".join(f"{m}\t{r}\n" for m, r in [("question", "answer"), *PAIRS]).encode(),
    "packed.jsonl.gz": gzip.compress(lines(PAIRS[:1]), mtime=0) + gzip.compress(lines(PAIRS[1:]), mtime=0),
    "RC_2015-01.zst": long_window(lines(PAIRS)),
    "number.jsonl": lines(PAIRS).replace(b'"3.10"', b"3.10") + b"\n",
    "lines.json": lines(PAIRS),
    "commas.jsonl": lines(PAIRS).replace(b"}\n", b"},\r\n"),
    "array.json": json.dumps(objects(PAIRS)).encode(),
    "wrapped.json": json.dumps({"version": 1, "data": objects(PAIRS)}, indent=2).encode(),
    "pretty.jsonl": "\n".join(json.dumps(own, indent=1) for own in objects(PAIRS)).encode(),
    "table.parquet": parquet(PAIRS),
}
REFUSED = {
    "columns.csv": (table(PAIRS, ("a", "b")), "no column 'message' .found: a, b.; name yours"),
    "one_column.csv": (b"response\nwell, that is quite a reply\n", "line 1: no column 'message' .found: response."),
    "answerless.jsonl": (b'{"message": "a", "b": "c"}', "no column 'response' .found: message, b"),
    "empty.jsonl": (b"", "no records"),
    "latin.csv": ("message,response\né,a".encode("latin-1"), "not UTF-8"),
    "quote.csv": (b'message,response\n"open,a\nb,c\n', "line 2: bad quoting"),
    "cut.jsonl.gz": (gzip.compress(lines(PAIRS * 99), mtime=0)[:-20], "truncated"),
    "cut.jsonl.bz2": (bz2.compress(lines(PAIRS * 99))[:-20], "truncated"),
    "cut.jsonl.zst": (zstd.compress(lines(PAIRS * 99))[:-20], "truncated"),
    "cut.json": (json.dumps(objects(PAIRS), indent=1).encode()[:-2], "broken or cut short"),
    "cut.parquet": (parquet(PAIRS)[:-20], "as Parquet"),
    "broken.jsonl": (lines(PAIRS) + b"{\n" * 3, "3 of 7 records cannot be read; line 5"),
    "deep.jsonl": (b'{"a":' * 100_000, "line 1: not a JSON object"),
    "sheet.xlsx": (b"PK", "save it as CSV"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_as_people_save_it_gives_the_same_pairs(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert read(tmp_path / name) == PAIRS


def test_a_column_is_found_whether_its_words_have_spaces_or_underscores(tmp_path):
    (tmp_path / "a.csv").write_bytes(table(PAIRS, ("Customer Text", "agent_text")))
    assert read(tmp_path / "a.csv", message_column="customer_text", response_column="Agent text") == PAIRS


def test_the_long_window_is_one_that_default_readers_refuse():
    with pytest.raises(zstd.ZstdError, match="too much memory"):
        zstd.decompress(FILES["RC_2015-01.zst"])


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name):
    content, cause = REFUSED[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=cause):
        read(tmp_path / name)


def test_a_few_broken_lines_are_skipped_with_their_numbers(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(b'{"message": "cut of\n' + lines(PAIRS * 3) + b'{"message": "alone"}')
    assert [record.line for record in records(tmp_path / "a.jsonl") if record.problem] == [1, 14]
    assert read(tmp_path / "a.jsonl") == PAIRS * 3


@pytest.mark.parametrize("start", [b'{"message": "', b'[{"message": "', b"message,response\n"])
def test_an_endless_record_is_refused_in_bounded_memory(tmp_path, start):
    megabyte = zstd.compress(b"x" * (1 << 20))
    (tmp_path / "a.zst").write_bytes(zstd.compress(start) + megabyte * 4000)
    tracemalloc.start()
    with pytest.raises(UserError, match="a record of over 16,777,216 characters"):
        read(tmp_path / "a.zst")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * MAX_RECORD_CHARACTERS


@pytest.mark.parametrize("pack", [lines, lambda rows: json.dumps(objects(rows)).encode()])
def test_emoji_lie_across_every_read_boundary(tmp_path, pack):
    rows = [("😀" * 1001, "é" + "👍🏽" * (number % 7)) for number in range(700)]
    (tmp_path / "a.json.zst").write_bytes(zstd.compress(pack(rows)))
    assert read(tmp_path / "a.json.zst") == rows


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), st.sampled_from(",;"))
def test_any_cells_survive(tmp_path_factory, rows, delimiter):
    array = json.dumps(objects(rows), ensure_ascii=False).encode()
    for name, content in (("a.csv", table(rows, delimiter=delimiter)), ("a.jsonl", lines(rows)), ("a.json", array)):
        path = tmp_path_factory.getbasetemp() / name
        path.write_bytes(content)
        assert read(path) == rows


def test_named_columns(tmp_path):
    (tmp_path / "a.csv").write_bytes(table([("x", *pair) for pair in PAIRS], ("message", "Asked", "Said")))
    assert read(tmp_path / "a.csv", message_column="asked", response_column="SAID") == PAIRS


def test_aligned_files_are_found_from_either_one_and_must_be_as_long(tmp_path):
    source, target = tmp_path / "src-train.txt", tmp_path / "tgt-train.txt"
    source.write_bytes("a\rb\n\nc\u2028d\n".encode())
    target.write_bytes(b"1\n2\n3\n\n")
    expected = [("a\rb\n", "1\n"), ("\n", "2\n"), ("c\u2028d\n", "3\n")]
    assert read(source) == read(target) == read(source, target) == read(tmp_path) == expected
    assert read(target, source, format="aligned") == [pair[::-1] for pair in expected]
    target.write_bytes(b"1\n2\n")
    with pytest.raises(UserError, match="not aligned: the first has no line 3"):
        read(source)


def test_folders_globs_and_uris(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "a [1].csv").write_bytes(table(PAIRS[:2]))
    (tmp_path / "deep/b.jsonl.gz").write_bytes(gzip.compress(lines(PAIRS[2:])))
    for other in ("README.md", "notes.txt", ".hidden.csv", "_SUCCESS"):
        (tmp_path / other).write_text("nothing here")
    assert (
        read(tmp_path) == read(f"file://{tmp_path}") == read(tmp_path / "a [1].csv", tmp_path / "**/*.gz") == PAIRS
    )

    (tmp_path / "c.parquet").write_bytes(parquet(PAIRS[:2]))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        assert read(f"{site}/c.parquet", f"{site}/deep/b.jsonl.gz?signature=1") == PAIRS
        server.shutdown()
