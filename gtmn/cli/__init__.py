"""The `gtmn` command. Each command imports what it needs when it runs, so that help is instant."""

import gc
import io
import os
import sys

import typer

from gtmn.cli import corpora, ratings, responses, stages
from gtmn.errors import UserError

app = typer.Typer(
    help="Train and run dialogue models that answer as ordered. Start with `gtmn run`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for _commands in (stages, responses, corpora, ratings):
    app.add_typer(_commands.app)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # results are UTF-8 in any locale, like the files that are read
        sys.stdout.reconfigure(encoding="utf-8")
    # Importing torch, Ray and MLflow makes a million objects that all stay, and each full collection visits them.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    try:
        app()
    except BrokenPipeError:  # the reader, `head` for one, has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    finally:
        gc.freeze()  # spares the collections at exit
