"""CSV and TSV files as people save them, every cell as the text that was written."""

import csv
import itertools
from collections.abc import Callable, Iterator

from gtmn.data.files import MAX_RECORD_CHARACTERS, File
from gtmn.errors import UserError

_HEADER_SEARCH_LINES = 30
_WORDS_IN_A_NAME = 3
_LINES_IN_A_TSV_ROW = 50


def delimited_rows(file: File, is_header: Callable[[list[str]], bool]) -> Iterator[tuple[int, dict | str]]:
    """Each row with its line, or why it cannot be read."""
    csv.field_size_limit(MAX_RECORD_CHARACTERS)
    lines = file.lines()
    above, delimiter, header = _header(lines, is_header)
    width = max((place for place, name in enumerate(header, 1) if name.strip()), default=0)
    places = [(name, header.index(name)) for name in dict.fromkeys(header[:width])]
    if header and not is_header(header):  # the caller says what is missing
        yield above, dict.fromkeys(header, "")
        return
    for number, row in _tab_rows(lines) if delimiter == "\t" else _quoted_rows(file, lines, delimiter, above):
        if not "".join(row).strip() or row == header:
            continue
        if "".join(row[len(header) :]).strip():
            yield above + number, f"{len(row)} cells under a header of {len(header)}"
        else:
            yield above + number, {name: row[place] for name, place in places if place < len(row)}


def _header(lines: Iterator[str], is_header: Callable[[list[str]], bool]) -> tuple[int, str, list[str]]:
    """The first line that names the columns gives the separator too; titles above it are passed over.

    If none does, the line most like a header, for the error to show.
    """
    likeliest: tuple[int, str, list[str]] = (1, ",", [])
    for number, line in enumerate(itertools.islice(lines, _HEADER_SEARCH_LINES), 1):
        for delimiter in ",;\t|":
            names = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            if is_header(names):
                return number, delimiter, names
            line_so_far, _, so_far = likeliest
            below_a_title = len(so_far) < 2 and all(len(name.split()) <= _WORDS_IN_A_NAME for name in names)
            if len(so_far) < len(names) and (not so_far or number == line_so_far or below_a_title):
                likeliest = number, delimiter, names
    return likeliest


def _quoted_rows(file: File, lines: Iterator[str], delimiter: str, above: int) -> Iterator[tuple[int, list[str]]]:
    # Strict, because a lenient reader lets one unclosed quote swallow the rows below it unnoticed.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    start = 1
    try:
        for row in reader:
            yield start, row
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{file}, line {above + start}: bad quoting or an oversized cell ({error})") from None


def _tab_rows(lines: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
    """Spreadsheets quote the cells of a TSV file and scripts do not, so quotes count only where they parse."""
    numbered = enumerate(lines, 1)
    ahead: list[tuple[int, str]] = []
    while ahead := ahead + list(itertools.islice(numbered, _LINES_IN_A_TSV_ROW - len(ahead))):
        reader = csv.reader((line for _, line in ahead), delimiter="\t", strict=True)
        try:
            row = next(reader)
            quoted = not any("\t" in cell and "\n" in cell for cell in row)
        except csv.Error:
            quoted = False
        yield ahead[0][0], row if quoted else ahead[0][1].rstrip("\r\n").split("\t")
        ahead = ahead[reader.line_num if quoted else 1 :]
