"""From a preset or a YAML file, `--data` and `--set` to one checked Config."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gtmn.config import Config, merged, read_settings, with_overrides
from gtmn.errors import UserError

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}
# A small corpus at the full rate would overwrite what the base model knows.
_FINE_TUNING = {"training": {"learning_rate": 0.001, "min_steps": 20}}


def resolve(source: str | None, data: Sequence[str] = (), overrides: Sequence[str] = ()) -> Config:
    own: dict[str, Any] = {}
    preset = source or ("laptop" if data else "demo")
    if preset not in PRESETS:
        if not Path(preset).is_file():
            raise UserError(f"{preset} is neither a preset ({', '.join(PRESETS)}) nor a YAML file")
        if Path(preset).suffix.lower() not in (".yaml", ".yml"):
            raise UserError(f"{preset} is not a YAML file; give conversations with --data")
        own = read_settings(Path(preset))
        preset = own.pop("preset", "laptop")
        if not isinstance(preset, str) or preset not in PRESETS:
            raise UserError(f"preset: {preset!r} is none of {', '.join(PRESETS)}")
    own = with_overrides(merged(own, {"data": {"paths": list(data)}} if data else {}), overrides)
    values = read_settings(PRESETS[preset])
    if own.get("start_from") and preset != "paper":
        values = merged(values, _FINE_TUNING)
    config = Config.checked(merged(values, own))
    if preset == "demo" and not (config.name or config.data.paths):
        return config.model_copy(update={"name": "demo"})
    return config
