"""Small models, trained in this process."""

import torch

from gtmn.config import Config, merged
from gtmn.model.folder import About, Model
from gtmn.training import Trainer
from tests.chats import SETTINGS

CPU = torch.device("cpu")
PAPER_NETWORK = {"output": "full", "exact_progress": False, "memory_size": 32}


def configured(**changes):
    return Config.checked(merged(SETTINGS, changes))


def untrained(config, scheme):
    torch.manual_seed(0)
    model = Model.untrained(About(network=config.network, predictor=config.predictor), scheme)
    model.generator.state_loss_weight = config.training.state_loss_weight
    return model


def trained(config, scheme, splits):
    model = untrained(config, scheme)
    for network in model.networks.values():
        list(Trainer(network, config.training, CPU).epochs(splits["train"], splits["validation"]))
    return model


def scrambled(network):
    """Some weights start at zero, where they would hide mistakes."""
    torch.manual_seed(1)
    for weight in network.parameters():
        weight.data += 0.3 * torch.randn_like(weight)
    return network
