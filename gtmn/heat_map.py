"""Figure 2: how far each memory cell is from its goal, token by token."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gtmn.errors import UserError


def save_heat_map(result: dict[str, Any], path: Path) -> None:
    """Draw a result that was made with `explain=True`, one panel a response."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UserError(f"{path}: a heat map is saved as .png, .svg or .pdf")
    responses = result["responses"]
    width = 4.5 + 0.5 * max(len(response["tokens"]) for response in responses)
    height = (1.1 + 0.32 * len(responses[0]["distances"])) * len(responses)
    figure = Figure(figsize=(width, height), layout="constrained")
    for axes, response in zip(figure.subplots(len(responses), squeeze=False)[:, 0], responses, strict=True):
        distances = np.array(list(response["distances"].values()))
        figure.colorbar(axes.imshow(distances, cmap="Blues", vmin=0, aspect="auto"), label="distance to goal")
        goals = [f"{name} = {response['requested'][name]}" for name in response["distances"]]
        axes.set_yticks(range(len(goals)), goals, parse_math=False)
        axes.set_xticks(
            range(len(response["tokens"])), response["tokens"], rotation=45, ha="right", parse_math=False
        )
    figure.savefig(path, dpi=130)
