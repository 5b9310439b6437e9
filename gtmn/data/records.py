"""Reading named columns from CSV, TSV and JSON lines files, every value as the text that was written."""

import csv
import io
import itertools
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from gtmn.errors import UserError

MAX_LINE_CHARACTERS = 1 << 20
_HEADER_SEARCH_LINES = 30
_COMPRESSED = (".gz", ".bz2", ".zst")
_JSON = (".jsonl", ".ndjson", ".json")
_DELIMITED = (".csv", ".tsv", ".txt")

# What to read: for each field, the column names that it may have in a file, preferred ones first.
Columns = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Record:
    line: int
    fields: dict[str, str]
    problem: str | None = None  # why the line could not be read
    json: str | None = None  # the whole line, in a JSON lines file


def format_of(path: Path) -> str | None:
    """The suffix under any compression suffix, if it is one that can be read."""
    suffix = Path(path.stem if path.suffix in _COMPRESSED else path.name).suffix.lower()
    return suffix if suffix in _JSON + _DELIMITED else None


def read_lines(path: Path, newline: str = "") -> Iterator[str]:
    """The lines of a UTF-8 file, plain or compressed, with their ends. `-` is standard input."""
    try:
        stream = sys.stdin.buffer if str(path) == "-" else pa.input_stream(str(path), buffer_size=1 << 16)
        with io.TextIOWrapper(stream, encoding="utf-8-sig", newline=newline) as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_LINE_CHARACTERS:
                    raise UserError(f"{path}, line {number}: longer than {MAX_LINE_CHARACTERS:,} characters")
                yield line
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error}") from None


def read_records(path: Path, columns: Columns) -> Iterator[Record]:
    """Yield every record, broken ones marked. A file that is empty or more than a fifth broken is refused."""
    suffix = ".jsonl" if str(path) == "-" else format_of(path)
    if suffix is None:
        raise UserError(f"{path}: unknown file type; use {', '.join(_JSON + _DELIMITED)}, plain or compressed")
    reader = _json_records if suffix in _JSON else _delimited_records
    total, broken, first_problem = 0, 0, ""
    for record in reader(path, columns):
        total += 1
        if record.problem:
            broken += 1
            first_problem = first_problem or f"line {record.line}: {record.problem}"
        if broken == total == 1000:
            break
        yield record
    if total == 0:
        raise UserError(f"{path} holds no records")
    if broken == total or broken > max(1, total / 5):
        raise UserError(f"{path}: {broken} of {total} records cannot be read; {first_problem}")


def _find(names: Iterable[str], columns: Columns) -> dict[str, str]:
    """For each field that is present, its column's name as the file spells it."""
    spelled: dict[str, str] = {}
    for name in names:
        spelled.setdefault(name.strip().lower(), name)
    return {
        field: spelled[found[0]]
        for field, choices in columns.items()
        if (found := [choice.lower() for choice in choices if choice.lower() in spelled])
    }


def _missing(names: Sequence[str], columns: Columns) -> str:
    absent = [repr(choices[0]) for field, choices in columns.items() if field not in _find(names, columns)]
    return f"no column {' or '.join(absent)} (found: {', '.join(names):.200})"


def parse_json_object(line: str) -> dict:
    try:
        value = _JSON_AS_TEXT.decode(line)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise UserError("not a JSON object on one line")
    return value


_JSON_AS_TEXT = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)


def _json_records(path: Path, columns: Columns) -> Iterator[Record]:
    keys: list[str] = []
    found: dict[str, str] = {}
    for number, line in enumerate(read_lines(path), 1):
        if line.isspace():
            continue
        try:
            record = parse_json_object(line)
            if list(record) != keys:
                keys, found = list(record), _find(record, columns)
            if len(found) < len(columns):
                raise UserError(_missing(keys, columns))
            yield Record(number, {field: _as_text(key, record[key]) for field, key in found.items()}, json=line)
        except UserError as error:
            yield Record(number, {}, str(error))


def _as_text(key: str, value: object) -> str:
    if isinstance(value, list | dict):
        raise UserError(f"{key!r} is not text")
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _delimited_records(path: Path, columns: Columns) -> Iterator[Record]:
    lines = read_lines(path)
    header_line, delimiter, header = _header(path, lines, columns)
    places = {field: header.index(name) for field, name in _find(header, columns).items()}
    rows = _tab_rows(lines) if delimiter == "\t" else _quoted_rows(path, lines, delimiter, header_line)
    for number, row in rows:
        if not "".join(row).strip() or row == header:
            continue
        if len(row) <= max(places.values()) or "".join(row[len(header) :]).strip():
            yield Record(header_line + number, {}, f"{len(row)} cells under a header of {len(header)}")
        else:
            yield Record(header_line + number, {field: row[place] for field, place in places.items()})


def _header(path: Path, lines: Iterator[str], columns: Columns) -> tuple[int, str, list[str]]:
    """The first line that names the columns gives the separator too; titles above it are passed over."""
    widest: list[str] = []
    for number, line in enumerate(itertools.islice(lines, _HEADER_SEARCH_LINES), 1):
        for delimiter in ",;\t|":
            names = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            if len(_find(names, columns)) == len(columns):
                return number, delimiter, names
            if len(names) > len(widest) and (number == 1 or _find(names, columns)):
                widest = names
    raise UserError(f"{path}: {_missing(widest, columns)}")


def _quoted_rows(path: Path, lines: Iterator[str], delimiter: str, above: int) -> Iterator[tuple[int, list[str]]]:
    # Strict, because a lenient reader lets one unclosed quote swallow the rows below it unnoticed.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    start = 1
    try:
        for row in reader:
            yield start, row
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {above + start}: bad quoting or an oversized cell ({error})") from None


def _tab_rows(lines: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
    """Spreadsheets quote the cells of a TSV file and scripts do not, so quotes count only where they parse."""
    numbered = enumerate(lines, 1)
    ahead: list[tuple[int, str]] = []
    while ahead := ahead + list(itertools.islice(numbered, 50 - len(ahead))):
        reader = csv.reader((line for _, line in ahead), delimiter="\t", strict=True)
        try:
            row = next(reader)
            quoted = not any("\t" in cell and "\n" in cell for cell in row)
        except csv.Error:
            quoted = False
        yield ahead[0][0], row if quoted else ahead[0][1].rstrip("\r\n").split("\t")
        ahead = ahead[reader.line_num if quoted else 1 :]
