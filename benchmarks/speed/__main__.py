"""python -m benchmarks.speed CORPUS FOLDER [PART]..."""

from pathlib import Path
from typing import Annotated

import typer

from benchmarks.speed import answering, training
from benchmarks.speed.setup import Bench

PARTS = {
    part.__name__: part
    for part in (
        training.throughput,
        training.scaling,
        training.convergence,
        answering.decoding,
        answering.endpoint,
        answering.start,
    )
}


def main(
    corpus: Path,
    folder: Annotated[Path, typer.Argument(help="For the peer, the prepared data and the models.")],
    parts: Annotated[list[str] | None, typer.Argument(help=f"Of: {', '.join(PARTS)}. Default: all.")] = None,
    rounds: int = 3,
) -> None:
    (folder / "peer").mkdir(parents=True, exist_ok=True)
    bench = Bench(corpus.resolve(), folder.resolve(), rounds)
    for part in [PARTS[name] for name in parts or PARTS]:
        part(bench)


typer.run(main)
