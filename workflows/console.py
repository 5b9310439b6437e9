"""Progress goes to standard error, results to standard output."""

from rich.console import Console

progress_console = Console(stderr=True, markup=False, highlight=False, emoji=False)

CARRY_ON = "finished checkpoints are kept, and the same command carries on from them"


def say(text: str) -> None:
    progress_console.print(text, soft_wrap=True)
