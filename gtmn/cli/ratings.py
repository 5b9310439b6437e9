"""The commands of the human evaluation."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from gtmn.cli.common import say

app = Typer(name="ratings", help="Have people rate responses, as in the paper's Table 4.", no_args_is_help=True)


@app.command()
def export(
    responses: Annotated[list[str], Argument(help="One file a system, as for `gtmn evaluate --responses`.")],
    out: Annotated[Path, Option(help="A new folder for the sheets and their key.")] = Path("ratings"),
    raters: Annotated[int, Option(min=1, max=100)] = 3,
    messages: Annotated[int, Option(min=1, help="How many to draw, at most.")] = 1000,
    seed: Annotated[int, Option(help="Of that draw, and of each sheet's order.")] = 0,
) -> None:
    """Write pooled, shuffled and blinded sheets, one a rater."""
    from gtmn.scoring.ratings import export_sheets
    from gtmn.scoring.response_files import read_systems

    rows = export_sheets(read_systems(responses), out, raters, messages, seed)
    say(f"Each sheet in {out / 'sheets'} has {rows:,} responses to rate. Keep {out / 'key.json'} from the raters.")
    say(f"When they are filled in: gtmn ratings score {out / 'sheets'}/*.xlsx --key {out / 'key.json'}")


@app.command()
def score(
    sheets: Annotated[list[Path], Argument(help="One filled sheet a rater: XLSX, CSV or TSV.")],
    key: Annotated[Path, Option(help="Written with the sheets.")] = Path("ratings/key.json"),
) -> None:
    """Print each system's ratings, and the raters' agreement."""
    from gtmn.scoring.ratings import table_4

    print(table_4(sheets, key))
