"""The `snowray` command. Each command's module imports what is slow inside its function, so help is quick."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter

from snowray.cli.options import BAD_INPUT, NO, command_line
from snowray.errors import InputError

_COMMANDS = (
    "demo",
    "certify",
    "replay",
    "simulate",
    "sweep",
    "reproduce",
    "audit",
    "tune",
    "init",
    "node",
    "devnet",
)
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def _version() -> str:
    from importlib.metadata import version

    return version("snowray")


def _app(arguments: Sequence[str]) -> App:
    app = App(
        name="snowray",
        help="Adaptive finality for Snow-family consensus. Exit 0 is success, 1 is a no, 2 is bad input.",
        help_format="plaintext",
        version=_version,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    wanted = [name for name in _COMMANDS if name in arguments[:1]] or _COMMANDS
    for place, name in enumerate(wanted):
        command = getattr(import_module(f"snowray.cli.{name}"), name)
        # Plain help keeps line breaks, which the terminal should choose.
        paragraphs = (" ".join(lines.split()) for lines in (command.__doc__ or "").split("\n\n"))
        app.command(command, help="\n\n".join(paragraphs), sort_key=place)
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    command_line.set(["snowray", *arguments])
    try:
        return int(_app(arguments)(list(arguments), exit_on_error=False, print_error=False) or 0)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except Exception as error:
        return _explain(error)


def _explain(error: Exception) -> int:
    """Print an error that is the user's to fix. Any other is a bug, and keeps its traceback."""
    from snowray.finality.certificate import NoCertificateError
    from snowray.render.terminal import print_error

    if isinstance(error, OSError):
        print_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    elif isinstance(error, InputError | CycloptsError | NoCertificateError):
        print_error(" ".join(str(error).split("\n")))
    else:
        raise error
    return NO if isinstance(error, NoCertificateError) else BAD_INPUT


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))
