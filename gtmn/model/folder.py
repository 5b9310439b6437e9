"""A model and its folder: versioned JSON and safetensors. Opening one runs no code from it."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from gtmn.config import NetworkConfig, PredictorConfig, Settings
from gtmn.errors import UserError
from gtmn.model.baselines import make_generator
from gtmn.model.network import Gtmes2s
from gtmn.model.predictor import Predictor, make_predictor
from gtmn.variables.order import Order
from gtmn.variables.scheme import Scheme

FORMAT = 1
ABOUT = "model.json"


class About(Settings):
    format: int = FORMAT
    network: NetworkConfig
    predictor: PredictorConfig
    terms: list[str] = []  # noqa: RUF012 (pydantic copies defaults)
    training: dict[str, Any] = {}  # noqa: RUF012
    checksums: dict[str, int] = {}  # noqa: RUF012 (CRC-32 by file; safetensors would not notice a changed byte)


@dataclass(frozen=True)
class Model:
    about: About
    scheme: Scheme
    generator: Gtmes2s
    predictor: Predictor | None  # None without variables, and for baselines that fill them themselves

    @classmethod
    def untrained(cls, about: About, scheme: Scheme) -> "Model":
        predicts = scheme.variables and about.network.takes_a_predictor
        predictor = make_predictor(scheme, about.predictor).eval() if predicts else None
        return cls(about, scheme, make_generator(scheme, about.network).eval(), predictor)

    def chances(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        """The randomness that `sample` needs."""
        return rng.uniform(1e-6, 1 - 1e-6, (rows, self.generator.latent_size or len(self.scheme.variables)))

    def sample(self, order: Order, chances: np.ndarray) -> Order:
        """Fill what is open in `order`."""
        return (self.predictor or self.generator).sample(order, chances)

    @property
    def networks(self) -> dict[str, Gtmes2s | Predictor]:
        return {"generator": self.generator, **({"predictor": self.predictor} if self.predictor else {})}

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.scheme.save(folder)
        for name, network in self.networks.items():
            save_file(network.state_dict(), folder / f"{name}.safetensors")
        about = self.about.model_copy(update={"checksums": _checksums(folder)})
        (folder / ABOUT).write_text(about.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Model":
        if not (folder / ABOUT).is_file():
            raise UserError(f"{folder} is not a model folder: it has no model.json")
        try:
            described = json.loads((folder / ABOUT).read_bytes())
            if described["format"] > FORMAT:
                raise UserError(f"{folder} is a model of format {described['format']}; upgrade gtmn to open it")
            about = About.model_validate(described)
            if changed := about.checksums.items() - _checksums(folder).items():
                raise ValueError(f"{min(changed)[0]} is missing or has changed")
            model = cls.untrained(about, Scheme.load(folder))
            for name, network in model.networks.items():
                network.load_state_dict(load_file(folder / f"{name}.safetensors"))
        except UserError:
            raise
        except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
            raise UserError(f"the model in {folder} is damaged: {' '.join(str(error).split()):.200}") from None
        return model


def _checksums(folder: Path) -> dict[str, int]:
    return {file.name: zlib.crc32(file.read_bytes()) for file in sorted(folder.glob("*.safetensors"))}
