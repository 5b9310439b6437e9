"""What several commands share."""

import json
import sys
from typing import Annotated, Any

from typer import Option

ModelOption = Annotated[
    str | None,
    Option(
        "--model",
        "-m",
        help="A model folder or MLflow URI. Default: the champion of the project last run here.",
    ),
]


def say(text: str) -> None:
    print(text, file=sys.stderr)


def as_json_line(value: Any) -> str:
    """One line for every reader: some also split at the separators that JSON leaves unescaped."""
    line = json.dumps(value, ensure_ascii=False, default=str).encode(errors="backslashreplace").decode()
    return line.translate({code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)})
