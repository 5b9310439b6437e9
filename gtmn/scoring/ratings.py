"""Human evaluation (section 6.4): blinded sheets for raters, and Table 4 from what they fill in."""

import hashlib
import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from gtmn.errors import UserError
from gtmn.scoring.answers import Answers
from gtmn.scoring.response_files import readable
from gtmn.scoring.sheets import read_sheet, write_sheet
from gtmn.scoring.significance import Mean
from gtmn.scoring.tables import table


class Key(BaseModel):
    """Who said what. Raters must not see it."""

    items: dict[str, Annotated[list[str], Field(min_length=1)]] = Field(min_length=1)  # system -> one a message


def export_sheets(systems: Sequence[Answers], folder: Path, raters: int, messages: int, seed: int) -> int:
    """Write key.json and, under sheets/, one sheet a rater. Returns how many rows each has to rate."""
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty and may hold filled sheets; give another --out")
    said = {own.system: dict(zip(own.messages, own.responses, strict=True)) for own in systems}
    asked = sorted(set(systems[0].messages))
    for system, responses in said.items():
        if odd := responses.keys() ^ asked:
            raise UserError(f"only one of {systems[0].system} and {system} answers {min(odd)!r:.80}")
    chance = random.Random(seed)
    asked = chance.sample(asked, min(messages, len(asked)))
    pairs = {system: [(message, responses[message]) for message in asked] for system, responses in said.items()}
    # What several systems said is rated once. All text is spelled alike, so that its style gives no system away.
    pooled = sorted({pair for own in pairs.values() for pair in own})
    rows = [(_item(*pair), readable(pair[0]), readable(pair[1]) or "(no response)") for pair in pooled]
    (folder / "sheets").mkdir(parents=True)
    key = Key(items={system: [_item(*pair) for pair in own] for system, own in pairs.items()})
    (folder / "key.json").write_text(key.model_dump_json(indent=1), "utf-8")
    for rater in range(1, raters + 1):
        write_sheet(folder / "sheets" / f"rater-{rater}.xlsx", chance.sample(rows, len(rows)))
    return len(rows)


def _item(message: str, response: str) -> str:
    """From the text, so that another export's key cannot be misapplied. The letter keeps it from being a number."""
    return "i" + hashlib.sha256(f"{message}\n{response}".encode()).hexdigest()[:12]


def table_4(sheets: Sequence[Path], key_file: Path) -> str:
    try:
        key = Key.model_validate_json(key_file.read_bytes())
    except ValidationError as error:
        raise UserError(f"{key_file} is not a key of rating sheets: {UserError.from_validation(error)}") from None
    if len({sheet.resolve() for sheet in sheets}) < len(sheets):
        raise UserError("a sheet is given twice")
    items = dict.fromkeys(item for own in key.items.values() for item in own)
    filled = [read_sheet(sheet, items) for sheet in sheets]
    rows = []
    for system, own in key.items.items():
        ratings = np.array([[rater[item] for rater in filled] for item in own])
        shares = [f"{np.mean(ratings == rating):.1%}" for rating in (2, 1, 0)]
        kappa = fleiss_kappa(np.stack([(ratings == rating).sum(1) for rating in range(3)], 1))
        average = Mean(ratings.mean(1)).text(".2f")
        rows.append([system, *shares, average, "undefined" if math.isnan(kappa) else f"{kappa:.2f}"])
    note = f"Raters: {len(sheets)}. Messages: {len(own):,}. ± is a 95% confidence interval over messages."
    return table(["System", "2", "1", "0", "Average", "Fleiss' kappa"], rows) + f"\n\n{note}"


def fleiss_kappa(counts: np.ndarray) -> float:
    """Of items x categories, each the number of raters. NaN with one rater, or if one category is ever used."""
    raters = counts[0].sum()
    by_chance = np.square(counts.sum(0) / counts.sum()).sum()
    if raters < 2 or by_chance == 1:
        return math.nan
    agreement = (counts * (counts - 1)).sum(1).mean() / (raters * (raters - 1))
    return float((agreement - by_chance) / (1 - by_chance))
