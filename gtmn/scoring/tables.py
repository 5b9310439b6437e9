"""Markdown tables, aligned so that they also read well in a terminal."""

import re
from collections.abc import Sequence


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def escaped(text: str) -> str:
    """Text that stays text: no markup, HTML, formula, emoji code or link, and on one line."""
    return re.sub(r"[\\`*_\[\]<>|~&$#@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", " ".join(text.split()))
