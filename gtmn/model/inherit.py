"""Fine-tuning: carrying weights into a network with other words and variables."""

import torch
from torch import nn


def _row_names(network: nn.Module) -> dict[str, list[str]]:
    """For each tensor whose rows stand for words, levels or the like, what they stand for."""
    return {
        f"{path}.{part}{suffix}".lstrip("."): names
        for path, module in network.named_modules()
        for part, names in getattr(module, "row_names", {}).items()
        for suffix in ("", ".weight", ".bias")
    }


@torch.no_grad()
def inherit(network: nn.Module, base: nn.Module) -> None:
    """Copy what both have. Named rows go by name; what is new keeps its initial values."""
    names, base_names, base_weights = _row_names(network), _row_names(base), base.state_dict()
    for key, weight in network.state_dict().items():
        if key not in base_weights:
            continue
        old = base_weights[key].to(weight.device)
        if weight.ndim == 2:  # o_t comes last among the output layer's inputs, and only with variables
            width = min(weight.shape[1], old.shape[1])
            weight, old = weight[:, :width], old[:, :width]
        if key in names:
            old_rows = {name: row for row, name in enumerate(base_names[key])}
            kept = [row for row, name in enumerate(names[key]) if name in old_rows]
            weight[kept] = old[[old_rows[names[key][row]] for row in kept]]
        else:
            weight.copy_(old)
