import re
from pathlib import Path

import pytest
import yaml
from pydantic import BaseModel

from gtmn import config
from gtmn.errors import UserError
from gtmn.workflows.settings import resolve

ROOT = Path(__file__).parents[1]


def test_the_paper_preset_is_section_6_5():
    paper = resolve("paper")
    network, training = paper.network, paper.training
    assert {network.size, network.encoder_size, network.memory_size, paper.predictor.size} == {512}
    assert (network.output, network.exact_progress, paper.predictor.kind) == ("full", False, "independent")
    assert (training.optimizer, training.learning_rate, training.batch_size) == ("adadelta", 1.0, 200)
    assert (training.clip_norm, training.patience, paper.data.vocabulary) == (5, 2, 30_000)


def test_set_overrides_the_file_which_overrides_its_preset(tmp_path):
    (tmp_path / "a.yaml").write_text("preset: demo\ntraining: {learning_rate: 1e-3, seed: 1}")
    resolved = resolve(str(tmp_path / "a.yaml"), ["x.csv"], ["training.seed=2"])
    assert (resolved.training.learning_rate, resolved.training.seed, resolved.data.paths) == (0.001, 2, ["x.csv"])
    assert resolved.network == resolve("demo").network != resolve(None, ["x.csv"]).network


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("training: {epoch: 3}", "training.epoch: unknown setting"),
        ("training: {epochs: 0}", "training.epochs: .*greater than or equal to 1"),
        ("training: {epochs: yes}", "training.epochs: .*integer"),
        ("sweep: {lambdas: [.nan]}", "sweep.lambdas.0"),
        ("variables: [length, length]", "'length' is taken"),
        ("name: ../up", "name: "),
        ("name: a\nname: b", "given twice"),
        ("preset: huge", "none of demo, laptop, paper"),
        ("- a", "mapping"),
    ],
)
def test_a_bad_setting_is_refused_by_name(tmp_path, text, reason):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UserError, match=reason):
        resolve(str(tmp_path / "a.yaml"))


def test_the_manual_lists_every_setting_with_its_default():
    rows = dict(re.findall(r"^\| `([\w.]+)` \| `(.*?)` \|", (ROOT / "docs/configuration.md").read_text(), re.M))
    defaults = {}
    for name, value in config.Config():
        defaults |= {f"{name}.{key}": own for key, own in value} if isinstance(value, BaseModel) else {name: value}
    defaults["variables"] = [variable.name for variable in defaults["variables"]]
    assert {name: yaml.safe_load(text) for name, text in rows.items()} == defaults


def test_ray_accepts_the_cluster_file():
    from ray.autoscaler._private.util import prepare_config, validate_config

    cluster = prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))
    validate_config(cluster)
    assert not any("nightly" in command or "ray-wheels" in command for command in cluster["head_setup_commands"])
