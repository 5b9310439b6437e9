"""A file of any type as numbered records, with their column names in lower case."""

import contextlib
import io
import itertools
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from gtmn.data.delimited import delimited_rows
from gtmn.data.files import File
from gtmn.data.json_values import AS_TEXT, json_document, json_lines
from gtmn.errors import UserError

JSON_LINES = (".jsonl", ".ndjson")
DELIMITED = (".csv", ".tsv")
END_OF_TURN = "__eou__"
_WRAPPERS = ("data", "tweet", "rows", "records")  # keys that only hold the records
_BROKEN_IN_A_ROW = 1000
_NO_TEXT = (".xls", ".xlsx", ".ods", ".zip", ".tar", ".xz", ".7z", ".pdf", ".docx")

Values = dict[str, Any]
Fits = Callable[[Collection[str]], bool]


class Record(NamedTuple):
    line: int
    values: Values
    problem: str = ""  # why the line could not be read
    written: Values | None = None  # under the file's own names, if they differ


def column_key(name: str) -> str:
    """`Tweet ID` is `tweet_id`."""
    return "_".join(name.lower().split())


def read_records(file: File, fits: Fits) -> Iterator[Record]:
    """`fits` knows a table's header from a title above it."""
    names: list[str] = []
    lowered: list[str] = []
    for line, values in _rows(file, lambda header: fits(list(map(column_key, header)))):
        if isinstance(values, str):
            yield Record(line, {}, values)
            continue
        if list(values) != names:
            names, lowered = list(values), list(map(column_key, values))
        if names == lowered:
            yield Record(line, values)
        else:
            yield Record(line, dict(zip(lowered, values.values(), strict=True)), "", values)


def read_columns(file: File, columns: Sequence[Sequence[str]]) -> Iterator[tuple[Record, list[str]]]:
    """Each record with its text under one of each column's names. No line may be broken."""
    for record in read_records(file, lambda names: all(first_of(names, own) for own in columns)):
        try:
            if record.problem:
                raise UserError(record.problem)
            yield record, [text_of(record.values, own) for own in columns]
        except UserError as error:
            raise UserError(f"{file}, line {record.line}: {error}") from None


def mostly_readable(file: File, records: Iterable[Record]) -> Iterator[Record]:
    """A file that is empty or more than a fifth broken is refused."""
    total, broken, first_problem = 0, 0, ""
    for record in records:
        total += 1
        if record.problem:
            broken += 1
            first_problem = first_problem or f"line {record.line}: {record.problem}"
            if broken == total == _BROKEN_IN_A_ROW:
                break
        yield record
    if total == 0:
        raise UserError(f"{file} holds no records")
    if broken == total:
        raise UserError(f"{file}, {first_problem}")
    if broken > max(1, total / 5):
        raise UserError(f"{file}: {broken} of {total} records cannot be read; {first_problem}")


def first_of(names: Collection[str], choices: Sequence[str]) -> str | None:
    return next((choice for choice in choices if choice in names), None)


def text_of(values: Values, choices: Sequence[str]) -> str:
    """The first of these columns that the record has."""
    for name in choices:
        if name in values:
            value = values[name]
            if isinstance(value, str):
                return value
            if isinstance(value, list | dict | bytes):
                raise UserError(f"{name!r} is not text")
            return "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)
    raise UserError(f"no column {choices[0]!r} (found: {', '.join(values):.200})")


def opening(file: File) -> str:
    with file.text() as text:
        return text.read(1 << 16).lstrip()


def _rows(file: File, is_header: Fits) -> Iterator[tuple[int, Values | str]]:
    if file.suffix in _NO_TEXT:
        raise UserError(f"{file}: unpack it, or save it as CSV, TSV, JSON, JSON lines or Parquet")
    if file.suffix == ".parquet":
        return enumerate(_parquet_rows(file), 1)
    if file.is_pipe and file.suffix not in DELIMITED:
        return _objects(json_lines(file), is_header)
    start = "" if file.suffix in DELIMITED else opening(file)
    if file.suffix in (*JSON_LINES, ".json") or re.match(r'\{\s*"|\[\s*[{\[]', start):
        # Suffixes mislead: many a .json file has a record a line, and Pushshift's have no suffix.
        spans_lines = re.match(r"\[\s*[{\[\]]|\{\s*\n|\{[^\n]*[,\[{]\s*\n\s*[^{\s]|\{[^\n]*\[\s*\n", start)
        return _objects(json_document(file) if spans_lines else json_lines(file), is_header)
    if END_OF_TURN in start:
        return _daily_dialogs(file)
    return delimited_rows(file, is_header)


def _objects(values: Iterator[tuple[int, Any]], fits: Fits) -> Iterator[tuple[int, Values | str]]:
    for line, value in values:
        if not isinstance(value, dict | list):
            yield line, "not a JSON object"
        elif isinstance(value, list):
            yield line, {"messages": value}
        elif (
            (wrapper := first_of(value, _WRAPPERS)) and isinstance(value[wrapper], list | dict) and not fits(value)
        ):
            held = value[wrapper] if isinstance(value[wrapper], list) else [value[wrapper]]
            includes = value.get("includes")  # a page of Twitter's API v2 also holds the tweets replied to
            held += includes.get("tweets") or [] if isinstance(includes, dict) else []
            yield from _objects(zip(itertools.repeat(line), held), fits)
        else:
            yield line, value


def _parquet_rows(file: File) -> Iterator[Values]:
    with file.open() as stream:
        try:
            seekable = (
                io.BytesIO(stream.read()) if file.path.startswith("http") else stream
            )  # a download cannot seek
            for batch in pq.ParquetFile(seekable).iter_batches(2000):
                yield from batch.to_pylist()
        except pa.ArrowException as error:
            raise UserError(f"cannot read {file} as Parquet: {error}") from None


def _daily_dialogs(file: File) -> Iterator[tuple[int, Values | str]]:
    for number, line in enumerate(file.lines(), 1):
        if END_OF_TURN in line:  # it puts spaces around apostrophes
            turns = line.replace(" ’ ", "'").strip().removesuffix(END_OF_TURN).split(END_OF_TURN)
            yield number, {"messages": turns}
        elif not line.isspace():
            yield number, f"no {END_OF_TURN}"


def as_list(value: Any) -> list | None:
    """In a CSV cell, a list is written as JSON."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            value = AS_TEXT.decode(value)
    return value if isinstance(value, list) else None
