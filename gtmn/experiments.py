"""The experiments of section 6: what to train, how to choose on validation, and who then answers the test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gtmn.config import BASELINE_VARIABLES, Config, Decoding, NetworkConfig, merged
from gtmn.errors import UserError
from gtmn.evaluation import ask
from gtmn.mechanisms import mechanism_checks, traces
from gtmn.recipe import Recipe, Weights, score
from gtmn.scoring.answers import Answers
from gtmn.scoring.report import write_report
from gtmn.scoring.scores import words_of
from gtmn.scoring.vectors import load_vectors
from gtmn.training import Metrics, best_epoch, perplexity

_TABLE_5_ORDER = ("multiple_utterances", "act", "length", "copy_ratio", "specificity")
_FIGURE_2_VARIABLES = ("copy_ratio", "multiple_utterances")
_MOST_WITH_SEVERAL_REFERENCES = 200

History = list[Metrics]


@dataclass(frozen=True)
class Row:
    """A row of Tables 2 and 3. Rows with one predictor get the same meta-words."""

    system: str
    generator: Recipe
    predictor: Recipe
    steer: bool = False

    def answers(self, prepared: Path, weights_of: Callable[[Recipe], Weights], device: str) -> Answers:
        validation, test = self.generator.splits(prepared, "validation", "test")
        model = self.generator.model(self.predictor, weights_of, validation, device)
        messages, options = self.generator.config.test_messages, Decoding.checked({"steer": self.steer})
        asked = ask(self.system, model, test, messages, options, min(messages, _MOST_WITH_SEVERAL_REFERENCES))
        asked.answers.perplexity = perplexity(model.generator, test)
        asked.answers.checks = mechanism_checks(model, test, asked)
        asked.answers.traces = traces(model.generator, asked, _FIGURE_2_VARIABLES)
        return asked.answers


@dataclass(frozen=True)
class Results:
    systems: list[Answers]
    perplexities: list[tuple[list[str], float]]  # Table 5
    about: dict[str, str]

    def write(self, folder: Path, vectors: str | None) -> Metrics:
        """The report and each system's answers. `load_vectors` explains `vectors`."""
        known = load_vectors(vectors, words_of(self.systems))
        metrics = write_report(folder, self.systems, self.perplexities, known, self.about)
        for own in self.systems:
            (folder / f"{own.system}.json").write_text(own.model_dump_json(), "utf-8")
        return metrics


def run_experiments(
    config: Config, train: Callable[[list[Recipe]], list[History]], answer: Callable[[list[Row]], list[Answers]]
) -> Results:
    """`train` gives a recipe that failed an empty history."""
    candidates, (joint, independent) = _candidates(config), _predictors(config)
    histories: dict[str, History] = {}

    def best_of(recipes: Sequence[Recipe]) -> Recipe:
        if not (finished := [recipe for recipe in recipes if histories[recipe.name]]):
            raise UserError(f"{recipes[0].name} could not be trained")
        return min(finished, key=lambda recipe: score(best_epoch(histories[recipe.name])))

    def trained(recipes: list[Recipe]) -> None:
        histories.update(zip((recipe.name for recipe in recipes), train(recipes) if recipes else (), strict=True))

    trained([*(recipe for own in candidates.values() for recipe in own), joint, independent])
    chosen = {system: best_of(recipes) for system, recipes in candidates.items()}
    joint, independent = best_of([joint]), best_of([independent])
    table_5 = []
    if config.reproduce.table_5:
        trained(partial_ones := _with_fewer_variables(chosen["gtmes2s"]))
        table_5 = [chosen["seq2seq"], *(best_of([recipe]) for recipe in partial_ones), chosen["gtmes2s"]]

    rows = [Row(system, recipe, independent) for system, recipe in chosen.items() if system != "default"]
    default = Row("default", chosen["default"], joint, steer=True)
    rows += [
        default,
        replace(default, system="default-unsteered", steer=False),
        replace(default, system="default-same-orders", predictor=independent),
    ]
    about = {"Seeds": f"data {config.data.seed}, training {config.training.seed}, meta-words 0"}
    for system, recipes in candidates.items():
        tried = (f"{r.name} {score(best_epoch(h)):.2f}" for r in recipes if (h := histories[r.name]))
        about[f"Validation score of {system}, lowest chosen"] = ", ".join(tried)
    return Results(
        systems=answer(rows),
        perplexities=[(own.variables, best_epoch(histories[own.name])["perplexity"]) for own in table_5],
        about=about,
    )


def _changed(config: Config, **changes: Any) -> Config:
    return Config.checked(merged(config.model_dump(), changes))


def _only(config: Config, names: Sequence[str]) -> list[dict[str, Any]]:
    return [variable.model_dump() for variable in config.variables if variable.name in names]


def _as_default(config: Config) -> Config:
    own = NetworkConfig().model_dump(exclude={"size", "encoder_size", "dropout"})
    return _changed(config, network=own, predictor={"kind": "joint"})


def _as_in_the_paper(config: Config) -> Config:
    own = {"method": "gtmes2s", "output": "full", "exact_progress": False, "memory_size": config.network.size}
    return _changed(config, network=own, predictor={"kind": "independent"})


def _predictors(config: Config) -> tuple[Recipe, Recipe]:
    return Recipe(_as_default(config), None, "joint-predictor"), Recipe(_as_in_the_paper(config), None, "predictor")


def _candidates(config: Config) -> dict[str, list[Recipe]]:
    """Every system has the same sizes, epochs and learning rates to choose from."""
    paper, systems = _as_in_the_paper(config), {}
    for method, names in BASELINE_VARIABLES.items():
        if len(variables := _only(config, names)) == len(names):
            systems[method] = _changed(paper, network={"method": method}, variables=variables), [0.0]
    systems |= {
        "ct": (_changed(paper, network={"method": "ct"}), [0.0]),
        "gtmes2s-no-su": (paper, [0.0]),
        "gtmes2s": (paper, list(dict.fromkeys(config.reproduce.lambdas))),
        "default": (_as_default(config), config.sweep.lambdas),
    }
    return {
        system: [
            Recipe(
                _changed(own, training={"learning_rate": rate}),
                weight,
                f"{system}-rate-{rate!r}" + (f"-lambda-{weight!r}" if weight else ""),
            )
            for rate in dict.fromkeys(config.reproduce.learning_rates or [config.training.learning_rate])
            for weight in lambdas
        ]
        for system, (own, lambdas) in systems.items()
    }


def _with_fewer_variables(full: Recipe) -> list[Recipe]:
    """The rows of Table 5 between no variable and all."""
    names = [name for name in dict.fromkeys([*_TABLE_5_ORDER, *full.variables]) if name in full.variables]
    return [
        replace(
            full,
            config=_changed(full.config, variables=_only(full.config, names[:n])),
            label=f"gtmes2s-{n}-variables",
        )
        for n in range(1, len(names))
    ]
