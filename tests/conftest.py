import pytest
import torch
from hypothesis import settings

from gtmn.responder import Responder
from tests.chats import chats, prepared, write_lines
from tests.models import configured, trained

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def corpus_file(tmp_path_factory):
    return write_lines(tmp_path_factory.mktemp("corpus") / "chats.jsonl", chats(3000))


@pytest.fixture(scope="session")
def corpus(corpus_file):
    return prepared(corpus_file, configured())


@pytest.fixture(scope="session")
def scheme(corpus):
    return corpus[0]


@pytest.fixture(scope="session")
def splits(corpus):
    return corpus[1]


@pytest.fixture(scope="session")
def model(scheme, splits):
    return trained(configured(), scheme, splits)


@pytest.fixture(scope="session")
def model_folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "any-name"
    model.save(folder)
    return folder


@pytest.fixture(scope="session")
def responder(model_folder):
    return Responder.open(model_folder, "cpu")
