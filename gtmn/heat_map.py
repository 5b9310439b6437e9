"""Figure 2: how far each memory cell is from its goal, token by token."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from gtmn.errors import UserError


class Panel(NamedTuple):
    tokens: Sequence[str]
    distances: dict[str, Sequence[float]]  # by the label of their row
    title: str = ""


def save_heat_map(result: dict[str, Any], path: Path) -> None:
    """Draw a result that was made with `explain=True`, one panel a response."""
    panels = [
        Panel(own["tokens"], {f"{name} = {own['requested'][name]}": row for name, row in own["distances"].items()})
        for own in result["responses"]
    ]
    save_panels(panels, path)


def save_panels(panels: Sequence[Panel], path: Path, normalised: bool = False) -> None:
    """A normalised panel is divided by its largest distance, so that 0 still means that the goal is reached."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UserError(f"{path}: a heat map is saved as .png, .svg or .pdf")
    width = max(max(4.5 + 0.5 * len(panel.tokens), 2 + 0.08 * len(panel.title)) for panel in panels)
    height = sum(1.1 + 0.32 * (len(panel.distances) + bool(panel.title)) for panel in panels)
    figure = Figure(figsize=(width, height), layout="constrained")
    for axes, panel in zip(figure.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True):
        distances = np.array(list(panel.distances.values()))
        if normalised:
            distances = distances / (distances.max() or 1)
        image = axes.imshow(distances, cmap="Blues", vmin=0, vmax=1 if normalised else None, aspect="auto")
        figure.colorbar(image, label="distance\nto goal")
        axes.set_title(panel.title, loc="left", fontsize="medium", parse_math=False)
        axes.set_yticks(range(len(distances)), list(panel.distances), parse_math=False)
        axes.set_xticks(range(len(panel.tokens)), panel.tokens, rotation=45, ha="right", parse_math=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # an emoji is drawn as a box
        figure.savefig(path, dpi=130)
