"""Which trial won and why, and whether its model becomes the champion."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure
from mlflow.entities.model_registry import ModelVersion

from gtmn.recipe import score
from gtmn.training import Metrics, best_epoch, is_finished
from gtmn.workflows import registry
from gtmn.workflows.project import Project
from gtmn.workflows.train import Job


@dataclass(frozen=True)
class Trial:
    job: Job
    history: list[Metrics]
    failed: bool

    @property
    def best(self) -> Metrics:
        return best_epoch(self.history)

    @property
    def outcome(self) -> str:
        if self.failed:
            return "failed"
        return "finished" if is_finished(self.history, self.job.training) else "stopped by ASHA"


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """Those that have a model, best first."""
    return sorted((trial for trial in trials if trial.history), key=lambda trial: score(trial.best))


def verdict(trials: Sequence[Trial]) -> str:
    """Markdown for the parent run's description."""
    winner, *others = ranked(trials)
    lines = [
        f"**Lambda {winner.job.state_loss_weight:g} won** with the lowest score: validation perplexity divided by "
        "expression, the share of meta-word goals met without steering.",
        "",
    ]
    for trial in (winner, *others):
        best, epochs = trial.best, len(trial.history)
        line = f"- Lambda {trial.job.state_loss_weight:g}, {'won' if trial is winner else trial.outcome} after "
        line += f"{epochs} epoch(s): {score(best):.2f} = {best['perplexity']:.2f} / {best['expression']:.1%}."
        if epochs < len(winner.history):
            line += f" At that point the winner had {score(winner.history[epochs - 1]):.2f}."
        lines.append(line)
    lines += [f"- Lambda {trial.job.state_loss_weight:g} failed." for trial in trials if not trial.history]
    return "\n".join(lines)


def lambda_plot(trials: Sequence[Trial]) -> Figure:
    """Curves by epoch, because a trial that was stopped early compares with the others only at that epoch."""
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    winner = ranked(trials)[0]
    panels = {
        "Score = perplexity / expression (lower wins)": score,
        "Validation perplexity": lambda metrics: metrics["perplexity"],
        "Goals met without steering": lambda metrics: metrics["expression"],
    }
    for axes, (title, value) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for trial in ranked(trials):
            label = f"λ = {trial.job.state_loss_weight:g}, {'won' if trial is winner else trial.outcome}"
            epochs = [metrics["epoch"] for metrics in trial.history]
            axes.plot(epochs, list(map(value, trial.history)), "o-", lw=3 if trial is winner else 1, label=label)
        axes.set(title=title, xlabel="epoch")
        axes.locator_params("x", integer=True, min_n_ticks=1)
    figure.axes[0].legend()
    return figure


def challenge(project: Project, version: ModelVersion) -> str:
    """Promote `version` if it is the first, or comparable with the champion and no worse. Says what happened."""
    holder = registry.champion(project)
    if holder and str(holder.version) == str(version.version):
        return f"Version {version.version} is the champion of {project.name}."
    if holder and holder.tags.get("comparable") != version.tags["comparable"]:
        reason = "its validation data, vocabulary or variables differ, so the scores do not compare"
    elif holder and float(holder.tags["score"]) < float(version.tags["score"]):
        reason = f"its score is {float(holder.tags['score']):.2f} against {float(version.tags['score']):.2f}"
    else:
        registry.promote(project, version.version)
        return f"Version {version.version} is now the champion of {project.name}."
    return (
        f"Version {holder.version} stays the champion of {project.name}: {reason}.\n"
        f"To use the new model instead: gtmn promote {version.version}"
    )
