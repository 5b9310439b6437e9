"""One network to train, described apart from where it is trained."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from gtmn.config import Config, TrainingConfig, fingerprint
from gtmn.data.split import Split
from gtmn.decoding.reranking import tune_reranking
from gtmn.evaluation import unsteered_expression
from gtmn.model.baselines import MmiBidi, make_generator
from gtmn.model.folder import About, Model
from gtmn.model.inherit import inherit
from gtmn.model.network import Gtmes2s
from gtmn.model.predictor import make_predictor
from gtmn.training import Metrics
from gtmn.variables.scheme import Scheme

Weights = dict[str, Tensor]


def score(metrics: Metrics) -> float:
    """What trials are ranked by; lower is better. It holds no term that lambda scales."""
    return metrics["perplexity"] / max(metrics.get("expression", 1.0), 1e-3)


@dataclass(frozen=True)
class Recipe:
    """The generator at one lambda or, without one, the predictor."""

    config: Config
    state_loss_weight: float | None
    label: str = ""

    @property
    def part(self) -> str:
        return "predictor" if self.state_loss_weight is None else f"lambda-{self.state_loss_weight!r}"

    @property
    def name(self) -> str:
        return self.label or self.part

    @property
    def key(self) -> str:
        """With `part` and the data, all that the weights depend on."""
        config = self.config
        own = [config.predictor] if self.state_loss_weight is None else [config.network, config.sweep.messages]
        return fingerprint(self.variables, self.training.model_dump(exclude={"state_loss_weight"}), own)

    @property
    def variables(self) -> list[str]:
        return [variable.name for variable in self.config.variables]

    @property
    def training(self) -> TrainingConfig:
        own = {"epochs": self.config.predictor.epochs} if self.state_loss_weight is None else {}
        return self.config.training.model_copy(update=own)

    def splits(self, prepared: Path, *names: str) -> list[Split]:
        scheme = Scheme.load(prepared).subset(self.variables)
        return [Split.load(prepared, name, scheme) for name in names]

    def network(self, train: Split, base: Model | None = None) -> nn.Module:
        torch.manual_seed(self.config.training.seed)
        network: nn.Module
        if self.state_loss_weight is None:
            kind, network = "predictor", make_predictor(train.scheme, self.config.predictor)
        else:
            kind, network = "generator", make_generator(train.scheme, self.config.network)
            network.state_loss_weight = self.state_loss_weight
            network.calibrate(train)
        if base and kind in base.networks:
            inherit(network, base.networks[kind])
        return network

    def assess(self, network: nn.Module, validation: Split) -> Metrics:
        """What an epoch is judged by, beside perplexity."""
        if isinstance(network, Gtmes2s) and self.config.takes_a_predictor:
            return unsteered_expression(network, validation, self.config.sweep.messages)
        return {}

    def model(
        self, predictor: "Recipe", weights_of: Callable[["Recipe"], Weights], validation: Split, device: str = "cpu"
    ) -> Model:
        """The trained generator, with the predictor if it takes one."""
        about = About(network=self.config.network, predictor=predictor.config.predictor)
        model = Model.untrained(about, validation.scheme)
        for kind, network in model.networks.items():
            network.to(device).load_state_dict(weights_of(self if kind == "generator" else predictor))
        if isinstance(model.generator, MmiBidi):
            tune_reranking(model.generator, validation, self.config.sweep.messages)
        return model
