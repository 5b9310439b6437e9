"""JSON lines and JSON documents, one value at a time. Numbers stay the text that was written."""

import json
import re
from collections.abc import Iterator
from typing import Any

from gtmn.data.files import MAX_RECORD_CHARACTERS, File
from gtmn.errors import UserError


class Number(str):
    """3.10 is not 3.1 in a response, and a 64-bit id must not pass through a float."""


AS_TEXT = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda name: None, strict=False)
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_CHUNK = 1 << 20


def with_numbers(value: Any) -> Any:
    """A value that was read here, fit to be written back."""
    if isinstance(value, dict):
        return {key: with_numbers(own) for key, own in value.items()}
    if isinstance(value, list):
        return list(map(with_numbers, value))
    return json.loads(value) if isinstance(value, Number) else value


def json_lines(file: File) -> Iterator[tuple[int, Any]]:
    """None for a broken line."""
    for number, line in enumerate(file.lines(), 1):
        if not line.isspace():
            try:
                yield number, AS_TEXT.decode(line.rstrip(", \t\r\n"))
            except (ValueError, RecursionError):
                yield number, None


def json_document(file: File) -> Iterator[tuple[int, Any]]:
    """The items of an array, or a series of objects, without holding the whole file."""
    with file.text(newline="\n") as text:
        buffer, place, line, in_array = "", 0, 1, False
        while True:
            start = _BETWEEN_VALUES.match(buffer, place).end()  # type: ignore[union-attr]
            line, place = line + buffer.count("\n", place, start), start
            if buffer.startswith("]" if in_array else "[", place):
                place, in_array = place + 1, not in_array
                continue
            try:
                value, end = AS_TEXT.raw_decode(buffer, place)
            except (ValueError, RecursionError) as error:
                buffer, place, cut = buffer[place:], 0, getattr(error, "pos", 0) > len(buffer) - 10
                cut = cut or str(error).startswith("Unterminated string")
                if len(buffer) > MAX_RECORD_CHARACTERS:
                    raise file.oversized(line) from None
                if (cut or not buffer) and (more := text.read(max(_CHUNK, len(buffer)))):
                    buffer += more
                    continue
                if buffer or in_array:
                    raise UserError(f"{file}, line {line}: the JSON is broken or cut short") from None
                return
            yield line, value
            line, place = line + buffer.count("\n", place, end), end
