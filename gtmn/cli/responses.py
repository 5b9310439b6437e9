"""The commands that answer messages."""

import itertools
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer

from gtmn.cli.common import ModelOption, as_json_line, say
from gtmn.errors import UserError
from gtmn.locate import model_folder

if TYPE_CHECKING:
    from gtmn.responder import Responder

app = Typer()

Controls = Annotated[
    list[str] | None, Option("--control", "-c", metavar="NAME=VALUE", help="Such as length=8; repeatable.")
]
Count = Annotated[int, Option("-n", help="How many different responses.")]
Seed = Annotated[int | None, Option(help="The same seed and message give the same responses.")]
_LINES_AT_ONCE = 512


def _open(model: str | None) -> "Responder":
    with model_folder(model, say) as folder:
        from gtmn.responder import Responder

        return Responder.open(folder)


def _controls(assignments: list[str] | None) -> dict[str, str]:
    controls: dict[str, str] = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            raise UserError(f"a control is NAME=VALUE, got {assignment!r}")
        if controls.setdefault(name.strip(), value) != value:
            raise UserError(f"the control {name} is given twice")
    return controls


def _texts(result: dict[str, Any], where: str = "") -> list[str]:
    """Also says on standard error which orders were not met."""
    for response in result["responses"]:
        for name in response["unmet"]:
            say(f"{where}not met: {name}={response['requested'][name]} came out as {response['realized'][name]}")
    return [response["text"] for response in result["responses"]]


@app.command()
def generate(
    message: Annotated[str | None, Argument(help="What to answer.")] = None,
    input: Annotated[Path | None, Option(help="One message a line, or - for standard input.")] = None,
    model: ModelOption = None,
    control: Controls = None,
    n: Count = 1,
    seed: Seed = None,
    json: Annotated[bool, Option("--json", help="Whole results, with scores and meta-words.")] = False,
    beam: Annotated[int, Option(help="Hypotheses kept at each step.")] = 5,
    n_best: Annotated[
        bool, Option("--n-best", help="The n best for one meta-word, not one for each of n.")
    ] = False,
    steer: Annotated[bool, Option(help="Steer and rerank by the measured meta-word.")] = True,
    no_repeat: Annotated[int, Option(help="No n-gram of this size comes twice; 0 allows all.")] = 2,
    temperature: Annotated[float | None, Option(help="Sample at this temperature.")] = None,
    top_k: Annotated[int | None, Option(help="Sample among the k likeliest words.")] = None,
    top_p: Annotated[float | None, Option(help="Sample among the words with this much mass.")] = None,
    block: Annotated[list[str] | None, Option(help="A word never to say; repeatable.")] = None,
    explain: Annotated[
        bool, Option("--explain", help="As --json, with each memory cell's distance from its goal.")
    ] = False,
    heat_map: Annotated[Path | None, Option(help="Draw those distances into this PNG, SVG or PDF file.")] = None,
) -> None:
    """Answer a message, or each line of a file."""
    if (message is None) == (input is None):
        raise UserError("give either a message or --input FILE")
    if heat_map and input:
        raise UserError("--heat-map draws one message; with --input, use --explain")
    order: dict[str, Any] = {
        "controls": _controls(control),
        "n": n,
        "seed": seed,
        "beam": beam,
        "n_best": n_best,
    }
    order |= {
        "steer": steer,
        "no_repeat": no_repeat,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
    }
    order |= {"blocked": block or [], "explain": explain or bool(heat_map)}
    responder, whole = _open(model), json or explain
    if input:
        _answer_file(responder, input, order, whole)
        return
    result = responder.respond(str(message), **order)
    if heat_map:
        from gtmn.heat_map import save_heat_map

        save_heat_map(result, heat_map)
    print(as_json_line(result) if whole else "\n".join(_texts(result)))


def _answer_file(responder: "Responder", path: Path, order: dict[str, Any], whole: bool) -> None:
    """One line out for each line in. A refused line is left blank and fails the command at the end."""
    from gtmn.data.files import File

    lines = (line.rstrip("\r\n") for line in File(str(path)).lines(newline="\n"))
    numbers, refused = itertools.count(1), 0
    while messages := list(itertools.islice(lines, _LINES_AT_ONCE)):
        for result, number in zip(responder.respond_batch(messages, **order), numbers, strict=False):
            if "error" in result:
                refused += 1
                say(f"line {number}: {result['error']}")
            print(as_json_line(result) if whole else "\t".join(_texts(result, f"line {number}: ")))
        sys.stdout.flush()
    if refused:
        raise Exit(1)


@app.command()
def chat(model: ModelOption = None, control: Controls = None, n: Count = 1, seed: Seed = None) -> None:
    """Talk to a model. It sees one message at a time, not the conversation."""
    responder = _open(model)
    controls = responder.scheme.parse(_controls(control))
    say("Type a message. /NAME VALUE fixes a control, /NAME frees it, /controls lists them, /quit ends.")
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        name, _, value = line.strip().removeprefix("/").replace("=", " ", 1).partition(" ")
        try:
            if not line or line.strip() == "/quit":
                return
            if line.strip() == "/controls":
                for variable in responder.scheme.variables:
                    valid = variable.span(variable.levels)
                    say(f"{variable.name} = {controls.get(variable.name, 'free')}  ({valid})")
            elif line.startswith("/"):
                controls = responder.scheme.parse({**controls, name: value.strip() or None})
            elif line.strip():
                print("\n".join(_texts(responder.respond(line.strip(), controls, n, seed))), flush=True)
        except UserError as error:
            say(f"error: {error}")


@app.command()
def serve(
    model: ModelOption = None,
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    host: Annotated[str, Option(help="Any but loopback needs a key in GTMN_API_KEY.")] = "127.0.0.1",
) -> None:
    """Serve a model over HTTP, with a playground. When its alias moves, the endpoint follows."""
    from gtmn.serve.deploy import deploy

    deploy(model, host, port)
