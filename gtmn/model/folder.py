"""A model and its folder: versioned JSON and safetensors. Opening one runs no code from it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from gtmn.config import NetworkConfig, PredictorConfig, Settings
from gtmn.errors import UserError
from gtmn.model.network import Gtmes2s
from gtmn.model.predictor import Predictor, make_predictor
from gtmn.variables.scheme import Scheme

FORMAT = 1


class About(Settings):
    format: int = FORMAT
    network: NetworkConfig
    predictor: PredictorConfig
    terms: list[str] = []  # noqa: RUF012 (pydantic copies defaults)
    training: dict[str, Any] = {}  # noqa: RUF012


@dataclass(frozen=True)
class Model:
    about: About
    scheme: Scheme
    generator: Gtmes2s
    predictor: Predictor | None  # None without variables

    @classmethod
    def untrained(cls, about: About, scheme: Scheme) -> "Model":
        predictor = make_predictor(scheme, about.predictor).eval() if scheme.variables else None
        return cls(about, scheme, Gtmes2s(scheme, about.network).eval(), predictor)

    @property
    def networks(self) -> dict[str, Gtmes2s | Predictor]:
        return {"generator": self.generator, **({"predictor": self.predictor} if self.predictor else {})}

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.scheme.save(folder)
        for name, network in self.networks.items():
            save_file(network.state_dict(), folder / f"{name}.safetensors")
        (folder / "model.json").write_text(self.about.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Model":
        if not (folder / "model.json").is_file():
            raise UserError(f"{folder} is not a model folder: it has no model.json")
        try:
            described = json.loads((folder / "model.json").read_bytes())
            if described["format"] > FORMAT:
                raise UserError(f"{folder} is a model of format {described['format']}; upgrade gtmn to open it")
            model = cls.untrained(About.model_validate(described), Scheme.load(folder))
            for name, network in model.networks.items():
                network.load_state_dict(load_file(folder / f"{name}.safetensors"))
        except UserError:
            raise
        except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
            raise UserError(f"the model in {folder} is damaged: {' '.join(str(error).split()):.200}") from None
        return model
