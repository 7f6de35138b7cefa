"""The command line. A command parses, calls and prints, and imports what it needs only when it runs."""

import gc
import io
import os
import sys
import warnings
from typing import Annotated

import typer

import tokenloom
from tokenloom.cli import build, edit, export, find, inference, inspect, plan, show, view
from tokenloom.cli.terminal import complain
from tokenloom.errors import TokenloomError

app = typer.Typer(help=tokenloom.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    build.build,
    inspect.info,
    inspect.verify,
    plan.plan,
    show.show,
    view.view,
    find.find,
    edit.edit,
    export.export,
    find.index,
    inference.transform,
    inference.serve,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tokenloom {tokenloom.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # NumPy's BLAS is never used here, and its idle threads spin on the cores that the work needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    warnings.showwarning = lambda message, *_, **__: complain("warning", str(message))
    try:
        app()
    except (TokenloomError, ModuleNotFoundError) as error:
        complain("error", str(error))
    except MemoryError:
        complain("error", "There is not enough memory. Use fewer --workers, or split the longest records.")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        complain("error", f"{cause}. Check the path and its permissions.")
    finally:
        gc.freeze()  # spares a last collection at exit
    sys.exit(1)
